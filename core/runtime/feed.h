/* Copies one partition of a changelog or of a table's topic into a store, a slice at a time. */
#ifndef NEAP_FEED_H
#define NEAP_FEED_H

#include "runtime.h"

typedef struct {
    neap_reader *reader; /* NULL when there is nothing to read. */
    int64_t start, position, end;
    bool caught_up; /* It has reached the end that was seen when it was located. */
} neap_feed;

typedef enum { NEAP_FEED_OK, NEAP_FEED_GAP, NEAP_FEED_FAILED } neap_feed_result;
typedef bool neap_feed_apply(void *argument, const neap_record *record, neap_error *error);

void neap_feed_open(neap_container *container, neap_feed *feed, const neap_location *location,
                    int64_t offset);
void neap_feed_close(neap_container *container, neap_feed *feed);

/* Applies some of the records that wait; past the end only if it is to `follow`. */
neap_feed_result neap_feed_pump(neap_container *container, neap_feed *feed, bool follow,
                                neap_feed_apply *apply, void *argument, neap_error *error);

/* Adds how many offsets it has read, and how many it has to read in all. */
void neap_feed_add_progress(const neap_feed *feed, int64_t *done, int64_t *total);

/* Whether a reader at `position`, whose peek gave `read`, has reached a located `end`. */
static inline bool neap_has_reached(int64_t end, int64_t position, neap_read read)
{
    if (end != NEAP_UNKNOWN_END)
        return position >= end || read == NEAP_READ_END;
    return read == NEAP_READ_HEAD || read == NEAP_READ_END;
}

#endif
