/* The random ids, or the readings of the clock, that a call has had, for its next run to have too. */
#ifndef NEAP_REPEATS_H
#define NEAP_REPEATS_H

#include "neap/bytes.h"

/* Zeroed is none. All its values have one size. */
typedef struct {
    neap_buffer values;
    size_t given;            /* To this run, in bytes like the next. */
    size_t before_last_wait; /* Later ones are in no request. */
    size_t before_last_answer;
} neap_repeats;

/* Replaces `value` with the next that is kept, or else keeps it. */
void neap_repeats_draw(neap_repeats *repeats, void *value, size_t size);
void neap_repeats_note_wait(neap_repeats *repeats);
void neap_repeats_note_answer(neap_repeats *repeats);
/* Has the next run draw afresh those that are in no request which was answered. */
void neap_repeats_keep_answered(neap_repeats *repeats);
void neap_repeats_rewind(neap_repeats *repeats);
void neap_repeats_free(neap_repeats *repeats);

/* For a call that has not waited. */
static inline void neap_repeats_forget(neap_repeats *repeats)
{
    if (repeats->given > 0)
        repeats->values.size = repeats->given = 0;
}

#endif
