/* The local copies that one task has of the job's tables, or that the container has of the global ones; and
 * for a task, what it asks of all the copies that it sees. */
#ifndef NEAP_TABLES_H
#define NEAP_TABLES_H

#include "table_copy.h"

/* Where a task's tables and inputs were known to end, at one moment. Once the tables have been read that far,
 * so may the inputs be, whatever has been written since. */
typedef struct {
    neap_buffer table_ends; /* Of int64_t: for each partition of each copy that the task sees. */
    neap_buffer input_ends; /* For each input; empty if there is no goal. */
    bool reached;
    int64_t set_at_ms;
} neap_table_goal;

typedef struct {
    neap_env *env;
    neap_table_copy **copies; /* By table; NULL for those that are not open. */

    neap_table_goal goal;
    int64_t horizon_ms;        /* The task needs no version from before then; or NEAP_NO_TIME. */
    int64_t timeless_since_ms; /* It has run without a watermark since then; or NEAP_NEVER. */
} neap_tables;

void neap_tables_init(neap_tables *tables, neap_env *env);
void neap_tables_free(neap_tables *tables);
/* As neap_table_copy_open. */
void neap_tables_open(neap_tables *tables, int table, int32_t partition, const neap_location *logs,
                      size_t count);
void neap_tables_close(neap_tables *tables);
/* Polls each copy. False if one was discarded, so that those who read it must start again. */
bool neap_tables_poll(neap_tables *tables, neap_row_judge *judge, void *argument);

/* `input_ends` has one for each input. */
void neap_tables_set_goal(neap_tables *tables, const neap_tables *global, const int64_t *input_ends);
/* A copy that has yet to reach the goal, or NULL. */
const neap_table_copy *neap_tables_find_laggard(neap_tables *tables, const neap_tables *global);

/* For a running task: the earliest time that it has yet to deal with, or NEAP_NO_TIME with no watermark. */
void neap_tables_note_time(neap_tables *tables, int64_t time_ms);

/* How long a version is kept after the watermark has passed its end. */
#define NEAP_VERSION_RETENTION_MS ((int64_t)24 * 3600 * 1000)

#endif
