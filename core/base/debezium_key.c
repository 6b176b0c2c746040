/* Debezium's keys name their topic and columns, so the same id is spelt differently in each topic. */
#include "neap/canonical_key.h"
#include "neap/json_text.h"

/* Of a JSON object. */
typedef struct {
    size_t count;
    neap_bytes last, schema, payload;
} members;

static bool read_members(neap_bytes text, members *found, neap_buffer *name)
{
    neap_json_cursor in = neap_json_cursor_of(text);
    *found = (members){0};
    if (!neap_json_take(&in, '{'))
        return false;
    do {
        name->size = 0;
        if (!neap_json_read_string(&in, name) || !neap_json_take(&in, ':') ||
            !neap_json_skip_value(&in, &found->last))
            return false;
        found->count++;
        if (neap_bytes_equal(neap_buffer_bytes(name), neap_bytes_of("schema")))
            found->schema = found->last;
        if (neap_bytes_equal(neap_buffer_bytes(name), neap_bytes_of("payload")))
            found->payload = found->last;
    } while (neap_json_take(&in, ','));
    return neap_json_take(&in, '}') && neap_json_peek(&in) < 0;
}

static neap_bytes column_text(neap_bytes json, neap_buffer *room)
{
    neap_json_cursor in = neap_json_cursor_of(json);
    room->size = 0;
    if (!neap_json_read_string(&in, room))
        return neap_canonical_json(json, room);
    return room->size ? neap_buffer_bytes(room) : neap_bytes_of("");
}

neap_bytes neap_debezium_key(neap_bytes key, bool as_text, neap_buffer *room)
{
    members found;
    if (!read_members(key, &found, room))
        return key;
    /* Columns may have these names too, but a schema is an object or null. */
    if (found.count == 2 && found.payload.data && found.schema.data && strchr("{n", *found.schema.data)) {
        key = found.payload;
        if (*key.data == 'n')
            return NEAP_NIL;
        if (as_text && !read_members(key, &found, room))
            return column_text(key, room);
    }
    return as_text ? column_text(found.count == 1 ? found.last : key, room) : key;
}
