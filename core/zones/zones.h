/* What libneap-zones.so exports. It binds cctz, and is loaded when a zone is first asked for, so that other
 * jobs do not pay for the C++ runtime. */
#ifndef NEAP_ZONES_H
#define NEAP_ZONES_H

#include <time.h>

#include "neap/calendar.h"
#include "neap/library.h"

/* A local second is what a zone's clocks show, counted from 1970 as if they were UTC's. */

typedef struct {
    int offset_s;
    const char *abbreviation;
} neap_zone_offset;

/* When the clocks show a local time, by the offset before a change of it and by that after. They differ only
 * if the change skips or repeats that time. */
typedef struct {
    int64_t before_s, after_s;
} neap_zone_instants;

typedef struct {
    /* Reads the file at an absolute path, or takes "UTC". NULL if it is no zone. Never freed. */
    const void *(*read_rules)(const char *path);
    const void *(*fixed_rules)(int offset_s);
    neap_period (*period_s)(const void *rules, neap_calendar_unit unit, int64_t second);
    neap_zone_offset (*offset_at)(const void *rules, int64_t second);
    neap_zone_instants (*instants_of)(const void *rules, int64_t local_s);
    /* gmtime and timegm, which would count leap seconds under some values of TZ. */
    struct tm (*split)(int64_t local_s);
    int64_t (*join)(const struct tm *fields);
} neap_zones;

extern NEAP_LIBRARY_EXPORT const neap_zones neap_zones_library;

#endif
