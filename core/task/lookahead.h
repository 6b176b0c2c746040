/* A task's messages in progress. While the next one waits, later ones run ahead of their turn.
 *
 * The chooser, the watermarks, timers and checkpoints know nothing of this: they still take one message at a
 * time, in the order of a serial run. When a message's turn comes, its call is resumed if what it has read
 * still holds, and is otherwise made again; see run.h. So a wrong guess here costs time, and never an
 * answer.
 *
 * A message does not start before an earlier one with its key is done, or is sure to stand. */
#ifndef NEAP_LOOKAHEAD_H
#define NEAP_LOOKAHEAD_H

#include "call.h"

/* Zeroed is empty. */
typedef struct {
    struct neap_slot *slots;  /* In the order in which the chooser is expected to pick them. */
    struct neap_slot *by_key; /* The last of each key. */
    struct neap_input_guess *inputs;
    size_t count, started;
    size_t cut;           /* Of task.max.concurrency, since memory ran out. */
    bool runs_alone;      /* Its next call is to show whether it runs out by itself. */
    unsigned most_waits;  /* Of a recent call. */
    unsigned calls_since; /* That one. */
} neap_lookahead;

/* For the call of the next message, which has begun to wait. */
void neap_lookahead_adopt(neap_call *call);
/* The call for the record that the chooser has picked. */
neap_call *neap_lookahead_take(neap_task *task, const neap_record *record, neap_call_conclusion *conclude);
/* Once that is concluded. The caller frees it. */
void neap_lookahead_remove(const neap_call *call);
/* NULL if there is none. */
neap_call *neap_lookahead_first(const neap_lookahead *ahead);

/* While the next message waits: runs the later ones as far as they can go. */
void neap_lookahead_advance(neap_task *task);
/* Whether the first message must wait for the requests of others, which were expected before it: they have
 * its key, or take all of task.max.concurrency. */
bool neap_lookahead_is_in_the_way(const neap_task *task);
bool neap_lookahead_awaits_reply(const neap_lookahead *ahead);

/* For a call that has failed in its turn. True if it ran out of memory while others ran ahead, in any task:
 * their runs are then discarded, and it is to be made again. */
bool neap_lookahead_make_room(neap_call *call);
/* For a reload: discards all runs, and keeps the replies that have come, unless the task is held. */
void neap_lookahead_discard_runs(neap_task *task);
/* Before the task's readers are closed, which drops its records. */
void neap_lookahead_clear(neap_task *task);

#endif
