#include "names.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

const char *neap_avro_name_in(const json_t *value)
{
    const char *text = json_string_value(value);
    size_t size = json_string_length(value);
    if (size > AVRO_NAME_LIMIT)
        return NULL;
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)text[i] < ' ')
            return NULL;
    return text;
}

bool neap_avro_name_is_valid(const char *name, bool is_full)
{
    while (strspn(name, LETTERS) > 0) {
        name += strspn(name, LETTERS "0123456789");
        if (!is_full || *name != '.')
            return !*name;
        name++;
    }
    return false;
}

char *neap_avro_name_qualify(const char *name, neap_bytes space)
{
    if (space.size == 0 || strchr(name, '.'))
        return neap_strdup(name +
                           (*name == '.' && !strchr(name + 1, '.'))); /* Java's ".Name" has no namespace. */
    return neap_format("%.*s.%s", (int)space.size, space.data, name);
}

neap_bytes neap_avro_name_space(const char *full_name)
{
    const char *dot = strrchr(full_name, '.');
    return (neap_bytes){full_name, dot ? (size_t)(dot - full_name) : 0};
}

const char *neap_avro_name_short(const char *full_name)
{
    const char *dot = strrchr(full_name, '.');
    return dot ? dot + 1 : full_name;
}
