/* Periods of the calendar, in the zones of the system's tz database. The process's environment plays no part.
 * Only the loop's thread calls these. */
#ifndef NEAP_CALENDAR_H
#define NEAP_CALENDAR_H

#include <stdint.h>

#include "neap/error.h"

typedef enum {
    NEAP_CALENDAR_SECOND,
    NEAP_CALENDAR_MINUTE,
    NEAP_CALENDAR_HOUR,
    NEAP_CALENDAR_DAY,
    NEAP_CALENDAR_WEEK, /* From Monday. */
    NEAP_CALENDAR_MONTH,
    NEAP_CALENDAR_YEAR
} neap_calendar_unit;

typedef struct {
    int64_t start, end; /* The end is exclusive. */
} neap_period;

typedef struct neap_zone neap_zone;

/* Takes an IANA name, or a fixed offset such as "+05:30". A zone is read once, and lasts as long as the
 * process. NULL if it cannot be had. The error marks the name as private, since a message may have supplied
 * it. */
const neap_zone *neap_zone_find(const char *name, neap_error *error);

/* The period that holds `ms`, cut to 64 bits. A unit's periods follow each other with no gap or overlap: a
 * day starts when its date is first reached, and a change of the zone's offset starts a new hour. */
neap_period neap_calendar_period_ms(const neap_zone *zone, neap_calendar_unit unit, int64_t ms);

#endif
