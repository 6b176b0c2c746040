/* Parses a Protobuf schema, and finds its messages by name or by their path of indexes. */
#include <stdlib.h>

#include "internal.h"
#include "neap/wire.h"

#define SHOWN_MESSAGES 10

static const neap_protobuf_parser *parser;

const neap_protobuf_parser *neap_protobuf_load_parser(neap_error *error)
{
    return parser ? parser : (parser = neap_library_load("protobuf", error));
}

const char *neap_protobuf_type_name(const neap_protobuf_field *field)
{
    static const char *const names[] = {
        "",      "double", "float", "int64",  "uint64", "int32",    "fixed64",  "fixed32", "bool",  "string",
        "group", "",       "bytes", "uint32", "",       "sfixed32", "sfixed64", "sint32",  "sint64"};
    return field->message       ? field->message->type.name
           : field->enumeration ? field->enumeration->name
                                : names[field->kind];
}

const neap_protobuf_field *neap_protobuf_find_field(const neap_protobuf_message *message, uint32_t number)
{
    size_t low = 0, high = message->field_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (message->fields[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low < message->field_count && message->fields[low].number == number ? &message->fields[low] : NULL;
}

/* Counts and indexes are zigzag varints. */
static void append_index(neap_buffer *out, size_t index)
{
    neap_varint_append(out, neap_zigzag((int64_t)index));
}

static bool take_index(neap_bytes *body, size_t *index)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < body->size && i < 5; i++) {
        bits |= (uint64_t)(body->data[i] & 0x7F) << 7 * i;
        if (!(body->data[i] & 0x80)) {
            *body = neap_bytes_after(*body, i + 1);
            *index = bits / 2;
            return bits % 2 == 0;
        }
    }
    return false;
}

/* An index counts the messages that the schema's text shows, as Confluent's Java client does. */
static void assign_indexes(neap_protobuf_schema *schema)
{
    size_t *children = neap_alloc(schema->own_count + 1, sizeof *children);
    for (size_t i = 0; i < schema->own_count; i++) {
        neap_protobuf_message *message = schema->messages[i];
        if (!message->is_written)
            continue;
        const neap_protobuf_message *parent = message->parent;
        size_t depth = 0, position = children[parent ? parent->index + 1 : 0]++;
        neap_bytes above = parent ? parent->type.indexes : NEAP_NIL;
        if (parent && parent->index == 0)
            above = (neap_bytes){"\2\0", 2};
        take_index(&above, &depth);
        neap_buffer path = {0};
        if (i > 0) /* The path of the first message is a count of zero. */
            append_index(&path, depth + 1);
        neap_buffer_append(&path, above.data, above.size);
        append_index(&path, position);
        message->type.indexes = neap_buffer_bytes(&path);
    }
    free(children);
}

static neap_schema *parse(const neap_schema_source *source, neap_error *error)
{
    size_t bytes = 0;
    for (size_t i = 0; i < source->count; i++)
        if ((bytes += strlen(source->files[i].text)) > NEAP_PROTOBUF_SOURCE_LIMIT) {
            neap_error_set(error, "%s: a schema with its imports may have at most %zu MiB",
                           source->files[i].name, NEAP_PROTOBUF_SOURCE_LIMIT / NEAP_MIB);
            return NULL;
        }
    neap_protobuf_schema *schema = neap_protobuf_load_parser(error)
                                       ? parser->describe(source, neap_protobuf_built_in_text, error)
                                       : NULL;
    if (!schema)
        return NULL;
    for (size_t i = 0; i < schema->message_count; i++) {
        schema->messages[i]->type.schema = &schema->schema;
        schema->messages[i]->meaning = neap_protobuf_meaning_of(schema->messages[i]);
    }
    assign_indexes(schema);
    return &schema->schema;
}

static void destroy(neap_schema *any)
{
    neap_protobuf_schema *schema = (neap_protobuf_schema *)any;
    for (size_t i = 0; i < schema->own_count; i++)
        free((void *)schema->messages[i]->type.indexes.data);
    parser->destroy(schema);
}

static const char *own_name(const neap_schema *schema)
{
    return schema->source.files[schema->source.count - 1].name;
}

static const neap_schema_type *find_type(const neap_schema *any, const char *name, neap_error *error)
{
    const neap_protobuf_schema *schema = (const neap_protobuf_schema *)any;
    for (size_t i = 0; i < schema->own_count; i++) {
        const neap_protobuf_message *message = schema->messages[i];
        if (!message->is_map_entry && (!name || strcmp(message->type.name, name + (*name == '.')) == 0))
            return &message->type;
    }
    neap_buffer known = {0};
    for (size_t i = 0, shown = 0; i < schema->own_count && shown <= SHOWN_MESSAGES; i++)
        if (!schema->messages[i]->is_map_entry) {
            neap_buffer_printf(&known, "%s%s", shown ? ", " : "",
                               shown < SHOWN_MESSAGES ? schema->messages[i]->type.name : "...");
            shown++;
        }
    if (known.size)
        neap_error_set(error, "%s: the file itself defines no message %s; it has %s", own_name(any), name,
                       known.data);
    else
        neap_error_set(error, "%s: the file defines no message", own_name(any));
    neap_buffer_free(&known);
    return NULL;
}

/* Clients that count in a descriptor also count the entries of maps. An index that is past the written
 * messages can only be theirs. */
static const neap_protobuf_message *find_child(const neap_protobuf_schema *schema,
                                               const neap_protobuf_message *parent, size_t index)
{
    const neap_protobuf_message *in_descriptor = NULL;
    size_t written = 0, all = 0;
    for (size_t i = parent ? parent->index + 1 : 0; i < schema->own_count; i++) {
        const neap_protobuf_message *message = schema->messages[i];
        if (message->parent != parent)
            continue;
        if (message->is_written && written++ == index)
            return message;
        if (all++ == index)
            in_descriptor = message;
    }
    return in_descriptor;
}

static const neap_schema_type *take_type(const neap_schema *any, neap_bytes *body, neap_error *error)
{
    const neap_protobuf_message *message = NULL;
    size_t count = 0, index = 0;
    bool valid = take_index(body, &count);
    for (size_t i = 0; valid && (i == 0 || i < count); i++) {
        valid = count == 0 || take_index(body, &index);
        message = valid ? find_child((const neap_protobuf_schema *)any, message, index) : NULL;
        if (valid && (!message || (message->is_map_entry && i + 1 >= count))) {
            neap_error_set(error, "the message index %zu after the schema's id names no message of %s", index,
                           own_name(any));
            return NULL;
        }
    }
    if (!valid)
        neap_error_set(error, "the message indexes after the schema's id are missing, cut short or negative");
    return valid ? &message->type : NULL;
}

const neap_schema_format neap_protobuf_format = {.name = "protobuf",
                                                 .registry_name = "PROTOBUF",
                                                 .gather = neap_protobuf_gather,
                                                 .parse = parse,
                                                 .destroy = destroy,
                                                 .find_type = find_type,
                                                 .take_type = take_type,
                                                 .is_equivalent = neap_protobuf_is_equivalent,
                                                 .can_read = neap_protobuf_can_read};
