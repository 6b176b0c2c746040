/* The JSON that names one checkpoint of one task. docs/formats.md lists its fields. It is kept in three
 * places, and comparing them shows whether they belong together:
 *
 *   - as a marker, the last record that the checkpoint writes to each changelog;
 *   - cut short, as the metadata of the committed offsets;
 *   - with the changelogs' offsets, as the label of the local copy.
 *
 * Functions that return a stamp give a new reference. Those that read one accept NULL. */
#ifndef NEAP_STAMP_H
#define NEAP_STAMP_H

#include "runtime.h"

#define NEAP_MARKER_KEY "m" /* A store's own keys start with 'k'. */

/* Of the task as it is now, at its inputs' `taken` offsets. */
json_t *neap_stamp_create(const neap_task *task);
/* Sets `stamp` to NULL if `text` is none of ours, such as metadata that another tool wrote. False if it is of
 * a newer format. */
bool neap_stamp_parse(neap_bytes text, json_t **stamp, neap_error *error);

/* The caller frees these three. A label with no `stamp` is that of a restore which is under way. */
char *neap_stamp_marker(const json_t *stamp);
char *neap_stamp_metadata(const json_t *stamp);
char *neap_stamp_label(const neap_task *task, const json_t *stamp, int64_t time_ms);

const char *neap_stamp_state_id(const json_t *stamp); /* NULL for a task without state. */
bool neap_stamp_same_state(const json_t *a, const json_t *b);

/* These give -1 for what the stamp does not say. */
int64_t neap_stamp_sequence(const json_t *stamp);
int64_t neap_stamp_time_ms(const json_t *stamp);
int64_t neap_stamp_ended_ms(const json_t *stamp);
int64_t neap_stamp_key_count(const json_t *stamp, const char *store);
int64_t neap_stamp_changelog_offset(const json_t *label, const char *store);
int64_t neap_stamp_offset(const json_t *stamp, const char *topic);
int64_t neap_stamp_partition_count(const json_t *stamp, const char *topic);
/* How many partitions an "upcoming" input had when the job first read it. Only task 0's stamp says. */
int64_t neap_stamp_first_partitions(const json_t *stamp, const char *topic);
/* A record that the task had read from the topic by then. */
neap_fingerprint neap_stamp_record(const json_t *stamp, const char *topic);
/* Names the topics that a state was built from, but for the job's own. */
void neap_stamp_list_inputs(const json_t *stamp, const char *own_prefix, neap_buffer *list);

#endif
