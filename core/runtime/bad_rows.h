/* Applies task.on.error to a record that cannot be a table's row, such as one with no key.
 *
 * A table is loaded before any task runs, and a letter can only be committed with a task's checkpoint. So a
 * table's dead letters wait here until a task runs, and are kept until its checkpoint has covered them. A
 * table is in no checkpoint itself: each new reading of its topic meets the same records again. */
#ifndef NEAP_BAD_ROWS_H
#define NEAP_BAD_ROWS_H

#include "runtime.h"

/* One table copy's dead letters, oldest first; zeroed is none. */
typedef struct {
    struct neap_bad_row *first, *unsent, *last;
    size_t count, bytes;
    neap_task *sender; /* Of those before `unsent`. */
} neap_bad_rows;

/* `owner` is NULL for a global table. True if the table is to move on; else the job has failed, or the tasks
 * that read the table are held. */
bool neap_bad_rows_meet(neap_bad_rows *rows, neap_container *container, neap_task *owner,
                        const neap_record *record, const char *problem);
/* Has a running task send some of the letters, and ends its turn if it does. */
void neap_bad_rows_send(neap_bad_rows *rows, neap_task *task);
/* The task's checkpoint with this sequence is committed. */
void neap_bad_rows_note_commit(neap_bad_rows *rows, const neap_task *task, int64_t sequence);
/* The task's last commit is answered, so the letters that none covered are sent again. */
void neap_bad_rows_note_closed(neap_bad_rows *rows, const neap_task *task);
void neap_bad_rows_free(neap_bad_rows *rows);

#endif
