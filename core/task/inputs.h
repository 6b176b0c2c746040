/* A task's readers, and how far it has come in each of its inputs. */
#ifndef NEAP_INPUTS_H
#define NEAP_INPUTS_H

#include "record_schemas.h"

typedef struct {
    bool present; /* The input has a partition for this task. */
    bool names_schemas;
    neap_known_ids known_ids;
    neap_reader *reader;
    neap_queue ahead;    /* Records that have left the reader, and come before those in it. */
    int64_t position;    /* Everything before it has been processed. */
    int64_t committable; /* What the next checkpoint records: `position`, or less if pre_commit said so. */
    int64_t requested;   /* By set_starting_offset, or NEAP_NO_OFFSET. */
    int64_t skip_below;  /* A requested offset that the log has not reached yet. */
    bool bootstrapping;
    bool ended, end_announced;
    neap_metric *messages, *lag;
} neap_input;

typedef struct {
    neap_input *each;
    bool positioned;    /* The positions are known and go with the state, so the task can checkpoint. */
    bool repositioning; /* set_starting_offset was called since. */
    bool has_message;   /* The task has been given one. */
    bool lost_place;    /* A position has left the log. */
    bool ended;         /* All have, and the task has been told. */
    int64_t ended_ms;   /* When on_end_of_stream was called, unless a message came since; else -1. */
} neap_inputs;

void neap_inputs_init(neap_inputs *inputs, const neap_job *job);
void neap_inputs_free(neap_inputs *inputs, const neap_job *job);
/* For a task that has just been located: forgets all but its committed offsets. */
void neap_inputs_reset(neap_task *task);
/* Opens each input at its start offset. False if that is no longer in the log and the job has failed. */
bool neap_inputs_open(neap_task *task);
/* Goes back to the committable offsets, so that what was read after them is read again. */
void neap_inputs_rewind(neap_task *task);
/* The positions stay for a last checkpoint, until they are forgotten. */
void neap_inputs_close(neap_task *task);
void neap_inputs_forget_positions(neap_task *task);

/* Also notes an input that has ended or lost its place, and interrupts the turn for that. A record whose
 * schema is still being fetched is NEAP_READ_BEHIND. */
neap_read neap_inputs_peek(neap_task *task, int source, const neap_record **record);
/* The same, but it notes nothing. */
neap_read neap_inputs_front(const neap_task *task, int source, const neap_record **record);
/* How many records are not popped yet, as a reader's `lag`. */
int64_t neap_inputs_lag(const neap_task *task, int source);
/* The first looks past the records that are `ahead`, and the second makes that record one of them. */
neap_read neap_inputs_peek_ahead(neap_task *task, int source, const neap_record **record);
const neap_record *neap_inputs_read_ahead(neap_task *task, int source);
/* A record is given to the task, passed once it is done with, and popped from its reader at either time. */
void neap_inputs_note_given(neap_task *task);
void neap_inputs_pass(neap_task *task, const neap_record *record);
void neap_inputs_pop(neap_task *task, const neap_record *record);
/* One for each input, and none past its position. */
void neap_inputs_set_committable(neap_task *task, const int64_t *offsets);
/* A number that grows as the task gets through its inputs. */
int64_t neap_inputs_progress(const neap_task *task);

void neap_inputs_end(neap_task *task, int source);
void neap_inputs_note_announced(neap_task *task, int source);
/* `called` is whether on_end_of_stream just was. */
void neap_inputs_note_all_ended(neap_task *task, bool called);
/* So that new code hears of the ends too. */
void neap_inputs_forget_announcements(neap_task *task);

#endif
