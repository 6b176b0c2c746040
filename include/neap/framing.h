/* How a record's key or value names its schema in a registry: by a prefix, or by a header. */
#ifndef NEAP_FRAMING_H
#define NEAP_FRAMING_H

#include "neap/error.h"
#include "neap/record.h"

#define NEAP_KEY_SCHEMA_HEADER "__key_schema_id"
#define NEAP_VALUE_SCHEMA_HEADER "__value_schema_id"

enum { NEAP_ID_PREFIX_SIZE = 5, NEAP_GUID_PREFIX_SIZE = 17 };

/* As it is on the wire: 0 and a number of 4 bytes, big-endian, or 1 and a GUID. The rest is zeroed. */
typedef struct {
    char bytes[NEAP_GUID_PREFIX_SIZE];
} neap_schema_id;

static inline bool neap_schema_id_is_guid(const neap_schema_id *id)
{
    return id->bytes[0] == 1;
}

static inline neap_bytes neap_schema_id_prefix(const neap_schema_id *id)
{
    return (neap_bytes){id->bytes, neap_schema_id_is_guid(id) ? NEAP_GUID_PREFIX_SIZE : NEAP_ID_PREFIX_SIZE};
}

neap_schema_id neap_schema_id_of_number(uint32_t number);

/* A number in decimal, or a GUID with its hyphens. */
typedef struct {
    char text[37];
} neap_schema_id_text;

neap_schema_id_text neap_schema_id_show(const neap_schema_id *id);

/* The last such header's value among packed `headers`, or nil. */
neap_bytes neap_framing_header(neap_bytes headers, bool is_key);

typedef struct {
    neap_schema_id id;
    neap_bytes body;      /* The payload, without the id if that is its prefix. */
    neap_bytes in_header; /* What follows the id if a header has it; else nil. */
} neap_frame;

/* Of a key or a value, and its record's packed headers. A header comes before a prefix. `error` may be NULL.
 */
bool neap_framing_read(neap_bytes payload, neap_bytes headers, bool is_key, neap_frame *frame,
                       neap_error *error);

#endif
