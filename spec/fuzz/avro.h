/* Random bytes are seldom a schema, so they also serve as choices that build one. */
#ifndef NEAP_FUZZ_AVRO_H
#define NEAP_FUZZ_AVRO_H

#include "codecs.h"
#include "schema_codec.h"

typedef struct {
    neap_bytes choices;
    neap_buffer text;
    unsigned names;
} schema_builder;

static inline unsigned choose(schema_builder *builder, size_t count)
{
    if (builder->choices.size == 0)
        return 0;
    builder->choices.size--;
    return (unsigned char)*builder->choices.data++ % count;
}

static inline void build_type(schema_builder *builder, int depth);

static inline void build_record(schema_builder *builder, int depth)
{
    static const char *const attributes[] = {"",
                                             "",
                                             ",\"aliases\":[\"f0\",\"f3\"]",
                                             ",\"default\":null",
                                             ",\"default\":1",
                                             ",\"default\":\"A\"",
                                             ",\"default\":[[],{},2.5]",
                                             ",\"default\":{}",
                                             ",\"default\":{\"f0\":1,\"f1\":{}}"};
    neap_buffer *text = &builder->text;
    neap_buffer_printf(text, "{\"type\":\"record\",\"name\":\"T%u\",\"aliases\":[\"T1\"],\"fields\":[",
                       builder->names++);
    for (unsigned i = 0, name = 0, count = choose(builder, 5); i < count; i++, name++) {
        name += choose(builder, 2);
        neap_buffer_printf(text, "%s{\"name\":\"f%u\"%s,\"type\":", i ? "," : "", name,
                           attributes[choose(builder, NEAP_COUNT(attributes))]);
        build_type(builder, depth + 1);
        neap_buffer_printf(text, "}");
    }
    neap_buffer_printf(text, "]}");
}

static inline void build_type(schema_builder *builder, int depth)
{
    /* Each is given a name, which only a fixed and an enum use. */
    static const char *const simple[] = {
        "null\"",
        "boolean\"",
        "int\"",
        "long\"",
        "float\"",
        "double\"",
        "bytes\"",
        "string\"",
        "int\",\"logicalType\":\"time-millis\"",
        "long\",\"logicalType\":\"time-micros\"",
        "string\",\"logicalType\":\"uuid\"",
        "bytes\",\"logicalType\":\"big-decimal\"",
        "bytes\",\"logicalType\":\"decimal\",\"precision\":10000,\"scale\":200",
        "bytes\",\"logicalType\":\"decimal\",\"precision\":4,\"scale\":1",
        "fixed\",\"size\":2,\"logicalType\":\"decimal\",\"precision\":4",
        "fixed\",\"size\":16,\"logicalType\":\"uuid\"",
        "fixed\",\"size\":12,\"logicalType\":\"duration\"",
        "fixed\",\"size\":0",
        "fixed\",\"size\":1",
        "enum\",\"symbols\":[\"A\",\"B\"]",
        "enum\",\"symbols\":[\"C\",\"A\"],\"default\":\"C\""};
    enum { SIMPLE, REFERENCE = 3, RECORD, ARRAY, MAP, UNION };
    neap_buffer *text = &builder->text;
    unsigned kind = choose(builder, depth < 6 ? UNION + 1 : RECORD);
    if (kind < REFERENCE) {
        neap_buffer_printf(text, "{\"name\":\"T%u\",\"type\":\"%s}", builder->names++,
                           simple[choose(builder, NEAP_COUNT(simple))]);
    } else if (kind == REFERENCE) {
        /* A record that is its own field has no values, and is slow to refuse. */
        bool is_bare = text->data[text->size - 1] != ':' || choose(builder, 256) == 'b';
        neap_buffer_printf(text, is_bare ? "\"T%u\"" : "[\"null\",\"T%u\"]", choose(builder, builder->names));
    } else if (kind == RECORD) {
        build_record(builder, depth);
    } else if (kind == UNION) {
        neap_buffer_printf(text, "[");
        for (unsigned count = choose(builder, 5); count > 0; count--) {
            build_type(builder, depth + 1);
            neap_buffer_printf(text, "%s", count > 1 ? "," : "");
        }
        neap_buffer_printf(text, "]");
    } else {
        neap_buffer_printf(text, "{\"type\":\"%s\":", kind == ARRAY ? "array\",\"items" : "map\",\"values");
        build_type(builder, depth + 1);
        neap_buffer_printf(text, "}");
    }
}

/* The text of a record, until the next call. It takes the choices that it uses off `choices`. */
static inline neap_bytes build_schema(neap_bytes *choices)
{
    static schema_builder builder;
    builder = (schema_builder){*choices, {builder.text.data, 0, builder.text.capacity}, 0};
    build_record(&builder, 0);
    *choices = builder.choices;
    return neap_buffer_bytes(&builder.text);
}

/* As if from a registry. NULL if it is refused. */
static inline neap_schema *parse_text(neap_bytes text)
{
    neap_schema_source source = {0};
    neap_error error;
    neap_schema_source_add(&source, "schema", text, NULL, 0);
    return neap_schema_parse(&neap_avro_format, &source, &error);
}

static inline const neap_schema_type *type_of(const neap_schema *schema)
{
    neap_error error;
    return neap_avro_format.find_type(schema, NULL, &error);
}

#endif
