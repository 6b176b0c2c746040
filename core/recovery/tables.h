/* Local copies of the tables that are read from topics: one for each task, or for a global table one for the
 * container. A copy is temporary and is read from the start of its topic, so it can never be stale. */
#ifndef NEAP_TABLES_H
#define NEAP_TABLES_H

#include "log_replay.h"
#include "state.h"

typedef struct {
    const neap_stream *source;
    neap_state *state;
    size_t partition_count;
    neap_replay partitions[];
} neap_table_copy;

typedef struct {
    neap_env *env;
    neap_table_copy **copies; /* By table; NULL for those that are not open. */
} neap_tables;

void neap_tables_init(neap_tables *tables, neap_env *env);
void neap_tables_free(neap_tables *tables);
/* From the located partitions of the table's source, of which there may be none. A failure fails the job. */
void neap_tables_open(neap_tables *tables, int table, const neap_location *locations, size_t count);
void neap_tables_close(neap_tables *tables);

/* Meets a record that cannot be a row. True to skip it, and false to stop at it. */
typedef bool neap_bad_row_handler(void *argument, int table, const neap_record *record, const char *problem);
/* Applies some of the records that wait. False if a copy has lost its place and must be made again. */
bool neap_tables_poll(neap_tables *tables, neap_bad_row_handler *handle, void *argument);

#endif
