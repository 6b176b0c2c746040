/* The messages of a Protobuf schema, as the codec reads them. All of it lasts as long as the schema.
 *
 * Extensions, services and options are left out, as is any imported type that the schema's own file does not
 * use. */
#ifndef NEAP_PROTOBUF_H
#define NEAP_PROTOBUF_H

#include "neap/schema.h"

/* Numbered as in descriptor.proto. */
typedef enum {
    NEAP_PROTOBUF_DOUBLE = 1,
    NEAP_PROTOBUF_FLOAT,
    NEAP_PROTOBUF_INT64,
    NEAP_PROTOBUF_UINT64,
    NEAP_PROTOBUF_INT32,
    NEAP_PROTOBUF_FIXED64,
    NEAP_PROTOBUF_FIXED32,
    NEAP_PROTOBUF_BOOL,
    NEAP_PROTOBUF_STRING,
    NEAP_PROTOBUF_GROUP,
    NEAP_PROTOBUF_MESSAGE,
    NEAP_PROTOBUF_BYTES,
    NEAP_PROTOBUF_UINT32,
    NEAP_PROTOBUF_ENUM,
    NEAP_PROTOBUF_SFIXED32,
    NEAP_PROTOBUF_SFIXED64,
    NEAP_PROTOBUF_SINT32,
    NEAP_PROTOBUF_SINT64
} neap_protobuf_kind;

typedef enum {
    NEAP_PROTOBUF_IMPLICIT, /* proto3: it is not written when it is zero. */
    NEAP_PROTOBUF_OPTIONAL,
    NEAP_PROTOBUF_REQUIRED,
    NEAP_PROTOBUF_REPEATED,
    NEAP_PROTOBUF_MAP /* Its message has the key, and then the value. */
} neap_protobuf_label;

/* A message is well known only if it has both the name and the fields of the real one. */
typedef enum {
    NEAP_PROTOBUF_ORDINARY,
    NEAP_PROTOBUF_TIMESTAMP,
    NEAP_PROTOBUF_DURATION,
    NEAP_PROTOBUF_WRAPPER, /* It stands for its only field: the wrappers, Struct and ListValue. */
    NEAP_PROTOBUF_VALUE,
    NEAP_PROTOBUF_CONFLUENT_DECIMAL,
    NEAP_PROTOBUF_GOOGLE_DECIMAL
} neap_protobuf_meaning;

typedef struct {
    const char *name;
    int32_t number;
} neap_protobuf_enum_value;

typedef struct {
    const char *name;
    size_t index;                     /* Among the schema's enums. */
    bool is_closed;                   /* proto2: a number that it lacks is an unknown field. */
    neap_protobuf_enum_value *values; /* By number. Of aliases, the first that was declared is first. */
    size_t value_count;
} neap_protobuf_enum;

typedef struct neap_protobuf_message neap_protobuf_message;

typedef struct {
    const char *name;
    uint32_t number;
    neap_protobuf_kind kind;
    neap_protobuf_label label;
    bool is_packed;
    uint32_t oneof;                        /* From 1 within its message, or 0. */
    const char *oneof_name, *default_text; /* Or empty. */
    const neap_protobuf_message *message;
    const neap_protobuf_enum *enumeration;
} neap_protobuf_field;

struct neap_protobuf_message {
    neap_schema_type type; /* Only the messages of the schema's own file have indexes. */
    size_t index;          /* Among the schema's messages. */
    neap_protobuf_meaning meaning;
    neap_protobuf_field *fields; /* By number. */
    size_t field_count, oneof_count;
    /* Where it is in the schema's own file. */
    const neap_protobuf_message *parent;
    bool is_map_entry, is_written; /* The entry of a field that is spelt map<K, V> is not written. */
};

typedef struct {
    neap_schema schema;
    neap_protobuf_message **messages; /* Those of its own file are first, each before those nested in it. */
    neap_protobuf_enum **enums;
    size_t message_count, own_count, enum_count;
} neap_protobuf_schema;

static inline const neap_protobuf_message *neap_protobuf_message_of(const neap_schema_type *type)
{
    return (const neap_protobuf_message *)type;
}

static inline const neap_protobuf_schema *neap_protobuf_schema_of(const neap_schema_type *type)
{
    return (const neap_protobuf_schema *)type->schema;
}

/* As a .proto file spells it: "sint32", or the full name of a message or an enum. */
const char *neap_protobuf_type_name(const neap_protobuf_field *field);
/* NULL if there is none. */
const neap_protobuf_field *neap_protobuf_find_field(const neap_protobuf_message *message, uint32_t number);

/* How the writer's schema differs at one of the reader's fields. */
typedef enum {
    NEAP_PROTOBUF_NARROWER,     /* Some values do not fit, as their bytes show. */
    NEAP_PROTOBUF_OTHER_SIGN,   /* A value with its top bit set would be misread. */
    NEAP_PROTOBUF_OTHER_TYPE,   /* Any value would be misread. */
    NEAP_PROTOBUF_HIDDEN_MEMBER /* Harmless: its oneof has a member that the reader does not know. */
} neap_protobuf_difference;

typedef void neap_protobuf_listener(void *context, const neap_protobuf_message *message,
                                    const neap_protobuf_field *field, neap_protobuf_difference difference);

/* Tells `listener` of each difference. Fails if the two are not versions of one message. */
bool neap_protobuf_compare(const neap_schema_type *reader, const neap_schema_type *writer,
                           neap_protobuf_listener *listener, void *context, neap_error *error);

#endif
