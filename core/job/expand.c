#include "expand.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define FILE_PREFIX "file:"
#define FILE_LIMIT NEAP_MIB
#define NESTING_LIMIT 8
#define VARIABLE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

size_t neap_reference_size(neap_bytes text)
{
    if (!neap_bytes_start_with(text, "${"))
        return 0;
    size_t depth = 0;
    for (size_t at = 1; at < text.size; at++) {
        if (text.data[at] == '{')
            depth++;
        else if (text.data[at] == '}' && --depth == 0)
            return at + 1;
    }
    return 0;
}

neap_bytes neap_reference_default(neap_bytes reference)
{
    const char *mark = memmem(reference.data, reference.size, ":-", 2);
    if (!mark)
        return NEAP_NIL;
    return (neap_bytes){mark + 2, (size_t)(reference.data + reference.size - mark) - 3};
}

/* JSON null if there is no such file, and NULL on any other failure. */
static json_t *read_file(const char *path, neap_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file && errno == ENOENT)
        return json_null();
    char *text = neap_alloc(FILE_LIMIT + 1, 1);
    size_t size = file ? fread(text, 1, FILE_LIMIT + 1, file) : 0;
    json_t *value = NULL;
    if (!file || ferror(file)) {
        neap_error_set(error, "cannot read %s: %s", path, strerror(errno));
    } else if (size > FILE_LIMIT || memchr(text, '\0', size)) {
        neap_error_set(error, "%s must be text, of at most 1 MiB", path);
    } else {
        /* Editors and `echo` end a secret with a newline that is no part of it. */
        while (size > 0 && (text[size - 1] == '\n' || text[size - 1] == '\r'))
            size--;
        value = json_stringn_nocheck(text, size);
    }
    if (file)
        (void)fclose(file);
    free(text);
    return value;
}

static const char *path_in(const char *name)
{
    return strncmp(name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0 ? name + strlen(FILE_PREFIX) : NULL;
}

/* A string, JSON null for what is not set, or NULL on failure. `memory` owns it. */
static json_t *look_up(const char *name, json_t *memory, neap_error *error)
{
    json_t *value = json_object_get(memory, name);
    if (value)
        return value;
    if (path_in(name)) {
        value = read_file(path_in(name), error);
    } else {
        const char *variable = getenv(name);
        value = variable ? json_string_nocheck(variable) : json_null();
    }
    if (value)
        json_object_set_new_nocheck(memory, name, value);
    return value;
}

static bool expand(neap_buffer *out, neap_bytes text, json_t *memory, int depth, neap_error *error);

static bool resolve(neap_buffer *out, const char *name, neap_bytes fallback, json_t *memory, int depth,
                    neap_error *error)
{
    const char *path = path_in(name);
    if (path ? !*path : (!*name || name[strspn(name, VARIABLE_CHARACTERS)]))
        return neap_fail(error,
                         "a reference must be ${VAR}, ${VAR:-default} or ${file:PATH}; write $${ for a "
                         "literal ${");
    if (!memory)
        return expand(out, fallback, NULL, depth + 1, error);

    json_t *value = look_up(name, memory, error);
    if (!value)
        return false;
    if (fallback.data && json_string_length(value) == 0)
        return expand(out, fallback, memory, depth + 1, error);
    if (json_is_null(value)) {
        json_object_del(memory, name); /* A later reload may find it. */
        if (path)
            return neap_fail(error, "the file %s does not exist", path);
        return neap_fail(error, "the environment variable %s is not set; set it, or write ${%s:-default}",
                         name, name);
    }
    neap_buffer_append(out, json_string_value(value), json_string_length(value));
    return true;
}

static bool expand(neap_buffer *out, neap_bytes text, json_t *memory, int depth, neap_error *error)
{
    if (depth > NESTING_LIMIT)
        return neap_fail(error, "defaults are nested more than %d deep", NESTING_LIMIT);
    while (text.size > 0) {
        size_t taken = 1;
        if (neap_bytes_start_with(text, "$${")) {
            neap_buffer_append(out, "${", 2);
            taken = 3;
        } else if (neap_bytes_start_with(text, "${")) {
            taken = neap_reference_size(text);
            if (taken == 0)
                return neap_fail(error, "a ${ is not closed; write $${ for a literal ${");
            neap_bytes fallback = neap_reference_default((neap_bytes){text.data, taken});
            size_t name_size = taken - strlen("${}") - (fallback.data ? fallback.size + strlen(":-") : 0);
            char *name = neap_format("%.*s", (int)name_size, text.data + 2);
            bool resolved = resolve(out, name, fallback, memory, depth, error);
            free(name);
            if (!resolved)
                return false;
        } else {
            neap_buffer_append_byte(out, text.data[0]);
        }
        text = (neap_bytes){text.data + taken, text.size - taken};
    }
    return true;
}

bool neap_expand(neap_buffer *out, neap_bytes text, json_t *memory, neap_error *error)
{
    return expand(out, text, memory, 0, error);
}
