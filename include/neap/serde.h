/* What a job says of the bytes of a key or a value. The host encodes and decodes; the core goes by this. */
#ifndef NEAP_SERDE_H
#define NEAP_SERDE_H

#include "neap/schema.h"

/* What the core can tell from the bytes by itself, as to print them or to compare keys. */
typedef enum {
    NEAP_FORM_TEXT,
    NEAP_FORM_JSON,
    NEAP_FORM_MSGPACK,
    NEAP_FORM_INT64, /* Big-endian. */
    NEAP_FORM_OPAQUE
} neap_serde_form;

/* What the keys and values that have schemas are made of. */
typedef enum {
    NEAP_SCHEMAS_ON_WIRE, /* Their format's bytes. */
    NEAP_SCHEMAS_AS_JSON, /* JSON, for files, which is checked against the job's schema. */
    NEAP_SCHEMAS_AS_PLAIN /* Any plain data, for specs, which is checked likewise. */
} neap_schema_mode;

typedef enum {
    NEAP_SUBJECT_TOPIC,
    NEAP_SUBJECT_RECORD,
    NEAP_SUBJECT_TOPIC_RECORD,
    NEAP_SUBJECT_NAMED
} neap_subject_strategy;

/* The options of neap.avro, neap.protobuf or neap.json_schema. */
typedef struct {
    const neap_schema_format *format;
    const char *path;             /* Of the job's own schema, or NULL. */
    const neap_schema_type *type; /* In that schema, or NULL. */
    uint64_t digest;              /* Of that schema's source and the type's indexes, or 0. */
    const char *message;          /* The type's name if it was given, or NULL. */
    neap_subject_strategy strategy;
    const char *subject; /* NAMED */
    bool registers;
    bool is_framed;     /* Its bytes on the wire name their schema. */
    bool uses_registry; /* It is framed, and on the wire. */
    neap_schema_mode mode;
} neap_serde_schema;

typedef struct {
    const char *name; /* "json", "avro", or a module's. */
    neap_serde_form form;
    bool is_module;
    bool unwraps;                    /* It decodes Debezium's change events, or with a schema their keys. */
    const neap_serde_schema *schema; /* NULL unless it is a format of schemas. */
} neap_serde;

static inline bool neap_serde_uses_registry(const neap_serde *serde)
{
    return serde->schema && serde->schema->uses_registry;
}

static inline bool neap_subject_follows_topic(const neap_serde_schema *schema)
{
    return schema->strategy == NEAP_SUBJECT_TOPIC || schema->strategy == NEAP_SUBJECT_TOPIC_RECORD;
}

/* Then the topic may have several types of record. */
static inline bool neap_subject_follows_record(const neap_serde_schema *schema)
{
    return schema->strategy == NEAP_SUBJECT_RECORD || schema->strategy == NEAP_SUBJECT_TOPIC_RECORD;
}

/* The subject of a topic's keys or values, which the caller frees. NULL if the strategy needs a record's
 * name, and there is none. */
char *neap_serde_subject(const neap_serde_schema *schema, const char *topic, bool is_key);

#endif
