/* When a message happened, and how a field of its value is read as that time. */
#ifndef NEAP_EVENT_TIME_H
#define NEAP_EVENT_TIME_H

#include "neap/bytes.h"
#include "neap/error.h"
#include "neap/record.h"

#define NEAP_NO_TIME INT64_MIN
/* Sums of a few times and durations of this size cannot overflow. */
#define NEAP_TIME_LIMIT_MS ((int64_t)1 << 60)

typedef struct {
    int64_t ms;
    bool made_up; /* By Neap, so another run would give another. */
} neap_event_time;

/* The time of a record in a stream that names no field for it, and of a tombstone. To Kafka, -1 is none. */
static inline neap_event_time neap_time_of_timestamp(const neap_record *record)
{
    return (neap_event_time){record->timestamp_ms, record->timestamp_is_local || record->timestamp_ms == -1};
}

/* UNSTATED is milliseconds, but refuses a number that looks like another unit. */
typedef enum { NEAP_UNIT_UNSTATED, NEAP_UNIT_S, NEAP_UNIT_MS, NEAP_UNIT_US, NEAP_UNIT_NS } neap_time_unit;

/* These round down to a millisecond. Their errors go on from the name of the field, as in "is not ...". */
bool neap_time_from_text(neap_bytes rfc3339, int64_t *ms, neap_error *error);
typedef enum { NEAP_TIME_MALFORMED, NEAP_TIME_LOCAL, NEAP_TIME_WITH_OFFSET } neap_time_form;
/* The offset may be missing, and the time is then read as UTC's. `form` is set even on failure. */
bool neap_time_from_local_text(neap_bytes rfc3339, int64_t *ms, neap_time_form *form, neap_error *error);
bool neap_time_from_integer(int64_t number, neap_time_unit unit, int64_t real_ms, int64_t *ms,
                            neap_error *error);
bool neap_time_from_float(double number, neap_time_unit unit, int64_t real_ms, int64_t *ms,
                          neap_error *error);

#endif
