/* A zone that has been read, as the files of this folder use it. */
#ifndef NEAP_ZONE_H
#define NEAP_ZONE_H

#include "zones.h"

struct neap_zone {
    const neap_zones *library;
    const void *rules;
};

/* The years 0 to 9999, in seconds since 1970. */
#define NEAP_FIRST_SECOND (-62167219200)
#define NEAP_LAST_SECOND 253402300799

static inline int64_t neap_second_of(int64_t ms)
{
    return ms / 1000 - (ms % 1000 < 0);
}

#endif
