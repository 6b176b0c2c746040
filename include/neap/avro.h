/* Avro schemas as they are parsed, and how one is read as another. Nothing here changes once it is made.
 *
 * A file beside a job must follow the specification. A registry holds schemas that older parsers let through,
 * and their records must still be read: there, any name will do, and an invalid default counts as none. */
#ifndef NEAP_AVRO_H
#define NEAP_AVRO_H

#include "neap/arena.h"
#include "neap/schema.h"

#define NEAP_AVRO_UUID_BYTES 16
#define NEAP_AVRO_DURATION_PARTS 3 /* Months, days and milliseconds, of four bytes each. */

typedef enum {
    NEAP_AVRO_NULL,
    NEAP_AVRO_BOOLEAN,
    NEAP_AVRO_INT,
    NEAP_AVRO_LONG,
    NEAP_AVRO_FLOAT,
    NEAP_AVRO_DOUBLE,
    NEAP_AVRO_BYTES,
    NEAP_AVRO_STRING,
    NEAP_AVRO_RECORD,
    NEAP_AVRO_ENUM,
    NEAP_AVRO_FIXED,
    NEAP_AVRO_ARRAY,
    NEAP_AVRO_MAP,
    NEAP_AVRO_UNION
} neap_avro_kind;

typedef enum {
    NEAP_AVRO_PLAIN,
    NEAP_AVRO_DECIMAL,
    NEAP_AVRO_BIG_DECIMAL,
    NEAP_AVRO_UUID,
    NEAP_AVRO_DURATION,
    NEAP_AVRO_DATE,
    NEAP_AVRO_TIME,
    NEAP_AVRO_TIMESTAMP,
    NEAP_AVRO_LOCAL_TIMESTAMP
} neap_avro_logical;

/* What a value alone tells of its type. Branches of a union that are of one family are rivals. */
typedef enum {
    NEAP_AVRO_FAMILY_OTHER,
    NEAP_AVRO_FAMILY_INTEGER,
    NEAP_AVRO_FAMILY_FLOAT,
    NEAP_AVRO_FAMILY_DECIMAL,
    NEAP_AVRO_FAMILY_STRING,
    NEAP_AVRO_FAMILY_OBJECT
} neap_avro_family;

typedef struct neap_avro_type neap_avro_type;

typedef struct {
    const char **names;
    size_t count;
} neap_avro_names;

typedef struct {
    const char *name;
    const neap_avro_type *type;
    neap_bytes default_value; /* Encoded; nil if it has none. */
    neap_avro_names aliases;
} neap_avro_field;

struct neap_avro_type {
    neap_schema_type base;
    neap_avro_kind kind;
    neap_avro_logical logical;
    neap_avro_family family;
    int precision, scale; /* A time's scale is that of its unit in seconds: 3, 6 or 9. */
    size_t count;         /* Of fields, symbols or branches, or the bytes of a fixed. */
    neap_avro_field *fields;
    const char **symbols;
    const neap_avro_type **branches;
    const neap_avro_type *items; /* Or a map's values. */
    int null_branch;             /* -1 if there is none. */
    int default_symbol;          /* Likewise. */
    unsigned rivals;             /* A bit for each family that has several of the branches. */
    bool takes_no_bytes;
    /* Places among the schema's words, from 1. A label is what tells a branch from its rivals in any schema:
     * its full name, or its kind. */
    int first_word;    /* Of the fields, the symbols, or a duration's parts. */
    int label;         /* 0 unless it has rivals in some union. */
    size_t number;     /* Its place among the schema's types. */
    const char *title; /* For errors: "int", "decimal(9,2)", "shop.Order". */
    neap_avro_names aliases;
};

typedef struct {
    neap_schema base;
    const neap_avro_type *root;
    const neap_avro_type **types;
    size_t type_count;
    neap_avro_names words; /* All that a codec wants as strings of its own. */
    neap_arena arena;
} neap_avro_schema;

static inline const neap_avro_schema *neap_avro_schema_of(const neap_schema_type *type)
{
    return (const neap_avro_schema *)type->schema;
}

/* What names a branch in a union, also in Avro's JSON encoding: its full name, or its kind. */
const char *neap_avro_label_of(const neap_avro_type *type);

static inline bool neap_avro_has_rivals(const neap_avro_type *type, neap_avro_family family)
{
    return type->rivals >> family & 1;
}

typedef enum {
    NEAP_AVRO_READ_NULL,
    NEAP_AVRO_READ_BOOLEAN,
    NEAP_AVRO_READ_INTEGER,
    NEAP_AVRO_READ_INTEGER_AS_DOUBLE,
    NEAP_AVRO_READ_TIME_IN_OTHER_UNIT,
    NEAP_AVRO_READ_FLOAT,
    NEAP_AVRO_READ_DOUBLE,
    NEAP_AVRO_READ_BYTES, /* Or a fixed. */
    NEAP_AVRO_READ_STRING,
    NEAP_AVRO_READ_DECIMAL,
    NEAP_AVRO_READ_UUID, /* From a fixed. */
    NEAP_AVRO_READ_DURATION,
    NEAP_AVRO_READ_ENUM,
    NEAP_AVRO_READ_RECORD,
    NEAP_AVRO_READ_ARRAY,
    NEAP_AVRO_READ_MAP,
    NEAP_AVRO_READ_UNION, /* The writer's. */
    NEAP_AVRO_READ_RIVAL, /* `inner`, which is a branch that has rivals in the reader's union. */
    NEAP_AVRO_READ_NOTHING
} neap_avro_action;

typedef struct neap_avro_step neap_avro_step;

typedef struct {
    const neap_avro_step *step;   /* NULL for a field that only the writer has. */
    int word;                     /* The reader's name for it. */
    const neap_avro_field *field; /* The reader's, or else the writer's. */
} neap_avro_member;

/* How a value of the writer's type becomes one of the reader's. Steps form cycles where the types do. */
struct neap_avro_step {
    neap_avro_action action;
    const neap_avro_type *writer, *reader;
    /* The writer's fields in order, and then those that take the reader's defaults. */
    neap_avro_member *members;
    size_t member_count;
    const neap_avro_step **branches;
    const neap_avro_step *inner;
    int *words;          /* For each of the writer's symbols, the reader's; 0 if it has none. */
    const char *problem; /* Why some values cannot be read, or all. NULL if each can. */
    /* One way from the first step to this. */
    const neap_avro_step *parent;
    const char *field_name;
};

typedef struct {
    const neap_avro_step *first;
    const neap_avro_step *problem; /* The nearest step that has one, or NULL. */
} neap_avro_resolution;

/* The steps go in `arena`. It fails only if they are too many: types that do not match are a step's problem.
 */
bool neap_avro_resolve(const neap_avro_type *writer, const neap_avro_type *reader, neap_arena *arena,
                       neap_avro_resolution *resolution, neap_error *error);

#endif
