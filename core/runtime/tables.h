/* Local copies of the tables that topics feed: one for each task, or for a global table one for the
 * container.
 *
 * A copy is temporary and is read from the start of its topic, so it can never be stale. */
#ifndef NEAP_TABLES_H
#define NEAP_TABLES_H

#include "bad_rows.h"
#include "feed.h"

typedef struct neap_table_copy {
    const neap_stream *source;
    neap_state *state;
    neap_bad_rows bad_rows;
    size_t feed_count;
    neap_feed feeds[];
} neap_table_copy;

/* From the located partitions of the table's source, of which there may be none. NULL fails the job. */
neap_table_copy *neap_table_open(neap_container *container, int table, const neap_location *locations,
                                 size_t count);
/* Closes each copy in an array that is indexed by table. */
void neap_tables_close(neap_container *container, neap_table_copy **copies);
/* Feeds each copy in such an array. False if one has lost its place in its topic and must be made again. */
bool neap_tables_feed(neap_container *container, neap_table_copy **copies);

/* For the dead letters of the tables that a task sees; see bad_rows.h. */
void neap_tables_send_letters(neap_task *task);
void neap_tables_note_commit(const neap_task *task, int64_t sequence);
void neap_tables_note_closed(const neap_task *task);

/* The copy that a task sees, or NULL. */
neap_table_copy *neap_task_table_copy(const neap_task *task, int table);
bool neap_tables_are_caught_up(const neap_task *task);

#endif
