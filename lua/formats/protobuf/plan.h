/* A message type as the decoder and the encoder walk it, with its names already in Lua. */
#ifndef NEAP_PROTOBUF_PLAN_H
#define NEAP_PROTOBUF_PLAN_H

#include "compiled.h"
#include "neap/protobuf.h"
#include "text_cache.h"

#define FORMAT_NAME "Protobuf"
#define ONE_PASS_FIELDS 256

typedef enum {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_DELIMITED,
    WIRE_GROUP,
    WIRE_GROUP_END,
    WIRE_FIXED32
} wire_type;

/* The fields of a google.protobuf.Value, by position. */
enum { VALUE_NULL, VALUE_NUMBER, VALUE_STRING, VALUE_BOOL, VALUE_STRUCT, VALUE_LIST };

/* A slot is a place in the table of kept values. */
typedef struct {
    const neap_protobuf_enum *source;
    int first_name; /* The slots of its values' names, in their order. */
    int numbers;    /* The slot of a table from name to number. */
} enum_plan;

typedef struct message_plan message_plan;

typedef struct {
    uint32_t number, position, oneof;
    /* For one_pass.c: its bit among the fields, which a oneof's members share, and its kind if it is single.
     */
    uint64_t seen_bit;
    uint32_t seen_word;
    neap_protobuf_kind single_kind;
    neap_protobuf_kind kind;
    neap_protobuf_label label;
    wire_type wire;
    int name;      /* Its slot. */
    int fractions; /* For a single Timestamp or Duration, a slot: see annotating.h. */
    bool is_packed;
    bool has_other_sign, has_other_type; /* In the writer's schema. */
    message_plan *message;
    const enum_plan *enumeration;
    const enum_plan *closed_enum; /* Its enum, if that is closed. */
    const neap_protobuf_field *source;
} field_plan;

typedef struct {
    const void *name; /* The address of a Lua string. */
    uint32_t position;
} name_entry;

struct message_plan {
    field_plan *fields;
    uint32_t field_count, oneof_count;
    uint32_t never_nil;      /* How many fields every decoded table has. */
    uint32_t optional_guess; /* How many more the last one had. */
    bool takes_one_pass;     /* It is ordinary, not too wide, and has no group or misread field. */
    uint64_t never_nil_bits[ONE_PASS_FIELDS / 64];
    neap_protobuf_meaning meaning;
    bool has_hidden_member;       /* See NEAP_PROTOBUF_HIDDEN_MEMBER. */
    const field_plan **by_number; /* For the numbers below `number_limit`. */
    uint32_t number_limit;
    name_entry *by_name; /* Open addressing. */
    uint32_t name_mask;
    const field_plan *by_tag[0x80]; /* For the tags of one byte with which writers mostly put them. */
    const neap_protobuf_message *source;
};

typedef struct {
    neap_compiled compiled;
    message_plan *root;
    message_plan **messages; /* By index in the schema. NULL for those that the root does not use. */
    enum_plan **enums;
    neap_text_cache *texts; /* Of a decoder. */
} protobuf_plan;

/* Pushes a userdata. It may raise. */
protobuf_plan *neap_protobuf_push_plan(neap_codecs *codecs, lua_State *L, const neap_schema_type *type);

/* The position of the first of an enum's values with this number, or -1. */
int neap_protobuf_enum_position(const enum_plan *plan, int64_t number);

/* NULL if there is none. */
static inline const field_plan *field_numbered(const message_plan *plan, uint32_t number)
{
    if (number < plan->number_limit)
        return plan->by_number[number];
    const neap_protobuf_field *found = neap_protobuf_find_field(plan->source, number);
    return found ? &plan->fields[found - plan->source->fields] : NULL;
}

static inline uint32_t name_hash(const void *name)
{
    return (uint32_t)((uintptr_t)name * UINT64_C(0x9E3779B97F4A7C15) >> 32);
}

/* A repeated number may come packed or not, whatever the schema says. */
static inline bool takes_wire_type(const field_plan *field, wire_type wire)
{
    return wire == field->wire ||
           (wire == WIRE_DELIMITED && field->label == NEAP_PROTOBUF_REPEATED && field->wire != WIRE_GROUP);
}

static inline bool is_time(const message_plan *plan)
{
    return plan && (plan->meaning == NEAP_PROTOBUF_TIMESTAMP || plan->meaning == NEAP_PROTOBUF_DURATION);
}

bool neap_protobuf_decode(void *plan, lua_State *L, neap_bytes bytes, neap_error *error);
bool neap_protobuf_decode_for_json(void *plan, lua_State *L, neap_bytes bytes, neap_error *error);
bool neap_protobuf_encode(void *plan, lua_State *L, int index, neap_buffer *out, neap_error *error);
bool neap_protobuf_encode_input(void *plan, lua_State *L, int index, neap_buffer *out, neap_error *error);

#endif
