/* The form that a store's value has in the cache, the engine and the changelog: one byte with the format's
 * version, the time of writing if that byte's top bit is set, and then the user's bytes. So none is empty. */
#ifndef NEAP_VALUE_H
#define NEAP_VALUE_H

#include "neap/bytes.h"
#include "neap/error.h"

#define NEAP_VALUE_VERSION 1
#define NEAP_VALUE_TIMED 0x80
#define NEAP_VALUE_HEAD_LIMIT 9
#define NEAP_CHANGELOG_KEY_TAG 'k'

static inline bool neap_value_is_timed(neap_bytes value)
{
    return value.data[0] & NEAP_VALUE_TIMED;
}

/* Refuses a newer or malformed value. The other functions take only values that pass. */
static inline bool neap_value_check(neap_bytes value, neap_error *error)
{
    int version = value.size ? (unsigned char)value.data[0] & ~NEAP_VALUE_TIMED : 0;
    if (version > NEAP_VALUE_VERSION)
        return neap_fail(error,
                         "a value has format version %d, and this Neap reads up to %d: a newer Neap or "
                         "another program wrote it; upgrade Neap, or start afresh with a new job.id",
                         version, NEAP_VALUE_VERSION);
    if (version == 0 || (neap_value_is_timed(value) && value.size < NEAP_VALUE_HEAD_LIMIT))
        return neap_fail(error,
                         "a value is malformed, so Neap did not write it; start afresh with a new job.id");
    return true;
}

static inline int64_t neap_value_written_ms(neap_bytes timed_value)
{
    return neap_int64_read(timed_value.data + 1);
}

static inline neap_bytes neap_value_body(neap_bytes value)
{
    size_t head = neap_value_is_timed(value) ? NEAP_VALUE_HEAD_LIMIT : 1;
    return (neap_bytes){value.data + head, value.size - head};
}

#endif
