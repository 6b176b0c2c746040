/* Applies task.on.error to a record that cannot be a table's row, such as one with no key or no time.
 *
 * A table is loaded before any task runs, and a letter can only be committed with a task's checkpoint. So a
 * table's dead letters wait here until a task runs, and are kept until its checkpoint has covered them.
 * Until then no start goes on from a copy that has passed those records, so it meets them again. */
#ifndef NEAP_BAD_ROWS_H
#define NEAP_BAD_ROWS_H

#include "call.h"
#include "tables.h"

/* The dead letters of one set of tables. Zeroed is none. */
typedef struct {
    struct neap_letter_queue *by_table;
} neap_bad_rows;

/* neap_tables_poll, on the tables of `owner` or with NULL on the global ones. A table that stops at a bad row
 * has failed the job, or held the tasks that read it. An owner whose copy was discarded is restarted; false
 * if all tasks must be, for a global one. */
bool neap_bad_rows_poll_tables(neap_task_set *set, neap_task *owner);
void neap_bad_rows_close_tables(neap_bad_rows *rows, neap_tables *tables);

/* Has a running task send some of the letters of the tables that it sees, and ends its turn if it does. */
void neap_bad_rows_send(neap_task *task);
/* The task's checkpoint with this sequence is committed. */
void neap_bad_rows_note_commit(const neap_task *task, int64_t sequence);
/* The task's last commit is answered, so the letters that none covered are sent again. */
void neap_bad_rows_note_closed(const neap_task *task);

#endif
