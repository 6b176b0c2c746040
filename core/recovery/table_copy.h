/* The local copy of a table that is read from a topic: of one task's partition, or of all of a global table.
 *
 * On Kafka it is kept in the state folder. It is in no checkpoint: its label says how far it has read, and at
 * a start it goes on from there once it has found its last records in the topic again. A copy that is in any
 * doubt is discarded. Elsewhere it is temporary. */
#ifndef NEAP_TABLE_COPY_H
#define NEAP_TABLE_COPY_H

#include "log_replay.h"
#include "table_files.h"
#include "table_label.h"
#include "table_rows.h"
#include "table_schemas.h"

typedef struct {
    bool unconfirmed;  /* The reader has yet to give the last record of the saved copy. */
    int64_t known_end; /* As of the last poll. No further than the position if nothing is known to wait. */
} neap_table_part;

typedef struct {
    neap_env *env;
    const neap_stream *source;
    int table;
    neap_state *state;
    neap_rows rows;
    neap_table_schemas schemas;
    neap_buffer spelling, packed;

    /* CHECKING -> LOADING -> FOLLOWING, and from any of them to DISCARDED. */
    enum { NEAP_COPY_CHECKING, NEAP_COPY_LOADING, NEAP_COPY_FOLLOWING, NEAP_COPY_DISCARDED } phase;
    bool is_behind; /* At the last poll, records were known to wait. */

    char *identity; /* NULL for a temporary copy. */
    bool unsaved, owes_letters;
    int64_t saved_at_ms; /* NEAP_NO_TIME until a save that follows the load. */
    neap_key_evidence evidence;
    neap_location *logs; /* By partition, like the rest. */
    neap_table_mark *marks;
    neap_table_part *parts;
    size_t partition_count;
    neap_replay partitions[];
} neap_table_copy;

typedef enum { NEAP_ROW_TAKEN, NEAP_ROW_SKIPPED, NEAP_ROW_STOPS } neap_row_fate;

/* Decides on a record that cannot be a row, for the `problem`. With none, it is to find the time of a record
 * in a table that has a `time` or an `unwrap`: NEAP_NO_TIME for a delete. After STOPS, the record comes again
 * at the next poll. */
typedef neap_row_fate neap_row_judge(void *argument, neap_table_copy *copy, const neap_record *record,
                                     const char *problem, neap_event_time *time);

/* From the located partitions of the table's source, of which there may be none. NULL if the job has failed.
 */
neap_table_copy *neap_table_copy_open(neap_env *env, int table, int32_t partition, const neap_location *logs,
                                      size_t count);
/* Saves it, or deletes one that was discarded. */
void neap_table_copy_close(neap_table_copy *copy);
/* Does a slice of the check of a file that is not as it was left. */
void neap_table_copy_check(neap_table_copy *copy);
/* Applies some of the records that wait. False once it is discarded, and must be closed and opened again. */
bool neap_table_copy_poll(neap_table_copy *copy, neap_row_judge *judge, void *argument);
/* `reason` goes on from "because". */
void neap_table_copy_discard(neap_table_copy *copy, const char *reason);
/* After a call on its rows has failed. Damage discards it, and any other fault fails the job. */
void neap_table_copy_note_fault(neap_table_copy *copy);

/* The stored form of a key that a script gave. It holds until the next call on the copy. */
neap_bytes neap_table_copy_spell(neap_table_copy *copy, neap_bytes key);
/* Copies a key to the same place. */
neap_bytes neap_table_copy_keep_key(neap_table_copy *copy, neap_bytes key);
/* Drops a slice of the versions that no lookup at `horizon_ms` or later would give. */
void neap_table_copy_drop(neap_table_copy *copy, int64_t horizon_ms);

/* While it has passed records whose dead letters are not committed, no start may go on from where it is. */
void neap_table_copy_owe_letters(neap_table_copy *copy, bool owes);
/* Returns whether it saved, which waits for the disk. */
bool neap_table_copy_save_if_due(neap_table_copy *copy);
/* Frees most of its cache. */
void neap_table_copy_shrink(neap_table_copy *copy);

#endif
