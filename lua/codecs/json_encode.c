#include <math.h>

#include "neap/text.h"
#include "walk.h"

static bool write_string(neap_walk *walk, neap_bytes text, const char *what)
{
    return neap_json_append_string(walk->out, text) ||
           neap_walk_refuse(walk, "invalid UTF-8 at byte %zu of the %s", neap_utf8_prefix(text) + 1, what);
}

static bool write_scalar(neap_walk *walk, const neap_item *item)
{
    neap_buffer *out = walk->out;
    switch (item->kind) {
    case NEAP_ITEM_STRING:
        return write_string(walk, item->text, "string");
    case NEAP_ITEM_INTEGER:
        neap_json_append_integer(out, item->integer);
        return true;
    case NEAP_ITEM_FLOAT:
        if (!isfinite(item->number))
            return neap_walk_refuse(walk, "JSON has no %s", isnan(item->number) ? "NaN" : "infinity");
        neap_walk_append_number(out, item);
        return true;
    case NEAP_ITEM_BOOLEAN:
        neap_buffer_append(out, item->integer ? "true" : "false", item->integer ? 4 : 5);
        return true;
    case NEAP_ITEM_DECIMAL:
        neap_buffer_append(out, item->text.data, item->text.size);
        return true;
    default:
        neap_buffer_append(out, "null", 4);
        return true;
    }
}

static bool write_member(neap_walk *walk, size_t position, const neap_item *key)
{
    if (position > 0)
        neap_buffer_append_byte(walk->out, ',');
    if (!key)
        return true;
    if (!write_string(walk, key->text, "key"))
        return false;
    neap_buffer_append_byte(walk->out, ':');
    return true;
}

static void open_table(neap_buffer *out, bool array, size_t count)
{
    (void)count;
    neap_buffer_append_byte(out, array ? '[' : '{');
}

static void close_table(neap_buffer *out, bool array)
{
    neap_buffer_append_byte(out, array ? ']' : '}');
}

static const neap_format_writer writer = {"JSON",     true,        write_scalar, write_member,
                                          open_table, close_table, NULL};

bool neap_json_encode(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return neap_walk_value(&writer, codecs, L, index, false, out, error);
}

bool neap_json_encode_key(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return neap_walk_value(&writer, codecs, L, index, true, out, error);
}

/* A shorter decimal may come back as an integer or a float. */
static bool write_exact_scalar(neap_walk *walk, const neap_item *item)
{
    if (item->kind == NEAP_ITEM_DECIMAL &&
        (item->text.size < 20U + (*item->text.data == '-') || memchr(item->text.data, '.', item->text.size) ||
         memchr(item->text.data, 'e', item->text.size) || memchr(item->text.data, 'E', item->text.size)))
        return neap_walk_refuse(walk, "JSON does not tell a decimal from a float");
    return write_scalar(walk, item);
}

static bool write_exact_member(neap_walk *walk, size_t position, const neap_item *key)
{
    if (key && key->kind != NEAP_ITEM_STRING)
        return neap_walk_refuse(walk, "JSON has only strings for keys");
    return write_member(walk, position, key);
}

static bool refuse_annotation(neap_walk *walk)
{
    return neap_walk_refuse(walk, "JSON has no place for an annotation");
}

bool neap_json_encode_exactly(neap_codecs *codecs, lua_State *L, int index, bool with_annotations,
                              neap_buffer *out, neap_error *error)
{
    const neap_format_writer exact = {"JSON",
                                      false,
                                      write_exact_scalar,
                                      write_exact_member,
                                      open_table,
                                      close_table,
                                      with_annotations ? refuse_annotation : NULL};
    return neap_walk_value(&exact, codecs, L, index, false, out, error);
}
