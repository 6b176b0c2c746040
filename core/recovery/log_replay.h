/* Copies one partition of a changelog or of a table's topic into a store, a slice at a time. */
#ifndef NEAP_LOG_REPLAY_H
#define NEAP_LOG_REPLAY_H

#include "environment.h"

typedef struct {
    neap_reader *reader; /* NULL when there is nothing to read. */
    int64_t start, position, end;
    bool caught_up; /* It has reached the end that was seen when it was located. */
} neap_replay;

typedef enum { NEAP_REPLAY_OK, NEAP_REPLAY_GAP, NEAP_REPLAY_FAILED } neap_replay_result;
typedef bool neap_replay_apply(void *argument, const neap_record *record, neap_error *error);

void neap_replay_open(neap_env *env, neap_replay *replay, const neap_location *location, int64_t offset);
void neap_replay_close(neap_env *env, neap_replay *replay);

/* Applies some of the records that wait; past the end only if it is to `follow`. */
neap_replay_result neap_replay_poll(neap_env *env, neap_replay *replay, bool follow, neap_replay_apply *apply,
                                    void *argument, neap_error *error);

/* Adds how many offsets it has read, and how many it has to read in all. */
void neap_replay_add_progress(const neap_replay *replay, int64_t *done, int64_t *total);

/* Whether a reader at `position`, whose peek gave `read`, has reached a located `end`. */
static inline bool neap_has_reached(int64_t end, int64_t position, neap_read read)
{
    if (end != NEAP_UNKNOWN_END)
        return position >= end || read == NEAP_READ_END;
    return read == NEAP_READ_HEAD || read == NEAP_READ_END;
}

#endif
