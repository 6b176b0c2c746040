/* What a decoded value cannot show, so that it is still there when the same table is encoded: unknown fields,
 * and the part of a millisecond. They are kept as annotations.
 *
 * UNKNOWN_SLOT has a string for a message's table: the message's full name with its NUL, and then
 * each field as an unknown_field and its bytes.
 *
 * A fraction is an integer that also holds the milliseconds it belongs to, so that it is not added to a
 * changed time. Those of a single field are in the table at its `fractions` slot, under the message's table.
 * Those of an array or a map are in a table of their own, which FRACTIONS_SLOT has under the array or the
 * map. */
#ifndef NEAP_PROTOBUF_ANNOTATING_H
#define NEAP_PROTOBUF_ANNOTATING_H

#include "plan.h"

enum { UNKNOWN_SLOT = 1, FRACTIONS_SLOT, FRACTION_BITS = 21 };

#define NANOS_PER_MS 1000000
#define NANOS_PER_SECOND 1000000000

/* Of a oneof's members, or a map's entries with one key, the last wins. That must be the table's, so the last
 * two go before the known fields. */
typedef enum {
    UNKNOWN_FIELD,
    UNKNOWN_ITEM,  /* Of an array whose other items the table has. */
    UNKNOWN_ENTRY, /* The same for a map. */
    UNKNOWN_MEMBER /* It may share a oneof with a known field. */
} unknown_role;

typedef struct {
    uint32_t number, size;
    uint16_t wire, role;
} unknown_field;

/* Keeps both side tables in their slots, which must be the plan's first. */
void neap_protobuf_keep_annotations(protobuf_plan *plan, lua_State *L);
/* Gives the slot of the fractions of the fields with this name. */
int neap_protobuf_keep_fractions(protobuf_plan *plan, lua_State *L, const char *name);

/* Zero for no fraction. */
static inline int64_t fraction_pack(int64_t ms, int64_t nanos)
{
    return nanos ? (int64_t)((uint64_t)ms << FRACTION_BITS | (uint64_t)(nanos + NANOS_PER_MS)) : 0;
}

static inline int64_t fraction_nanos(int64_t fraction, int64_t ms)
{
    int64_t nanos = (fraction & ((1 << FRACTION_BITS) - 1)) - NANOS_PER_MS;
    return fraction && fraction == fraction_pack(ms, nanos) ? nanos : 0;
}

/* What a map's entry is found by among the fractions. An encoder may not make a Lua string. */
int64_t neap_protobuf_fraction_key(neap_bytes text, int64_t integer);

/* The years 1 to 9999, and 10,000 years either way. */
static inline int64_t least_ms(const message_plan *time)
{
    return time->meaning == NEAP_PROTOBUF_TIMESTAMP ? INT64_C(-62135596800000) : INT64_C(-315576000000999);
}

static inline int64_t most_ms(const message_plan *time)
{
    return time->meaning == NEAP_PROTOBUF_TIMESTAMP ? INT64_C(253402300799999) : INT64_C(315576000000999);
}

/* A Timestamp's nanos are never negative, and a Duration's have the sign of its seconds. */
static inline void normalize_time(const message_plan *time, int64_t *seconds, int64_t *nanos)
{
    bool is_timestamp = time->meaning == NEAP_PROTOBUF_TIMESTAMP;
    int64_t carry =
        *nanos < 0 && (is_timestamp || *seconds > 0) ? -1 : *nanos > 0 && !is_timestamp && *seconds < 0;
    *seconds += carry;
    *nanos -= carry * NANOS_PER_SECOND;
}

#endif
