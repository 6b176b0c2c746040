/* What libneap-zones.so exports. It binds cctz, and is loaded when a zone is first asked for, so that other
 * jobs do not pay for the C++ runtime. */
#ifndef NEAP_ZONES_H
#define NEAP_ZONES_H

#include "neap/calendar.h"
#include "neap/library.h"

typedef struct {
    /* Reads the file at an absolute path, or takes "UTC". NULL if it is no zone. Never freed. */
    const void *(*read_rules)(const char *path);
    neap_period (*period_s)(const void *rules, neap_calendar_unit unit, int64_t second);
} neap_zones;

extern NEAP_LIBRARY_EXPORT const neap_zones neap_zones_library;

#endif
