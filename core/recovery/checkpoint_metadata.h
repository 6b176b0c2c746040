/* The JSON that names one checkpoint of one task. docs/formats.md lists its fields. It is kept in three
 * places, and comparing them shows whether they belong together:
 *
 *   - as a marker, the last record that the checkpoint writes to each changelog;
 *   - cut short, as the metadata of the committed offsets;
 *   - with the changelogs' offsets, as the label of the local copy.
 *
 * Functions that return metadata give a new reference. Those that read it accept NULL. */
#ifndef NEAP_CHECKPOINT_METADATA_H
#define NEAP_CHECKPOINT_METADATA_H

#include <jansson.h>

#include "environment.h"
#include "neap/text.h"
#include "state.h"

#define NEAP_MARKER_KEY "m" /* A store's own keys start with 'k'. */

#define NEAP_FIELD_TIME "time" /* These two are numbers. */
#define NEAP_FIELD_ENDED "ended"
#define NEAP_FIELD_KEYS                                                                                      \
    "keys" /* These two have an entry for each store, and the rest for each input topic. */
#define NEAP_FIELD_CHANGELOGS "changelogs"
#define NEAP_FIELD_OFFSETS "offsets"
#define NEAP_FIELD_HEARD "heard"
#define NEAP_FIELD_PROGRESS "progress"
#define NEAP_FIELD_PARTITIONS "partitions"
#define NEAP_FIELD_FIRST_PARTITIONS "first_partitions" /* Only task 0's has it. */

/* A negative `ended_ms` or `first_partitions` is left out. */
json_t *neap_metadata_create(int64_t ended_ms);
void neap_metadata_add_input(json_t *metadata, const char *topic, int64_t offset, int64_t first_partitions,
                             neap_fingerprint record);
void neap_metadata_add_state(json_t *metadata, const neap_env *env, neap_state *state, const char *state_id,
                             int64_t sequence);
/* Gives `metadata` the serdes that `from` has for a store, if any. */
void neap_metadata_copy_serdes(json_t *metadata, const json_t *from, const char *store);
/* Sets `metadata` to NULL if `text` is none of ours, such as what another tool committed. False if it is of
 * a newer format. */
bool neap_metadata_parse(neap_bytes text, json_t **metadata, neap_error *error);

/* The caller frees these three. A label with no `metadata` is that of a restore which is under way. It keeps
 * the serdes that `state`'s last label has and `metadata` lacks: on files, a store that the job has lost
 * stays in the local copy. */
char *neap_metadata_text(const json_t *metadata);
char *neap_metadata_for_offsets(const json_t *metadata);
char *neap_metadata_label(const json_t *metadata, const neap_job *job, const neap_state *state,
                          const char *state_id, const int64_t *changelog_offsets, int64_t time_ms);

const char *neap_metadata_state_id(const json_t *metadata); /* NULL for a task without state. */
bool neap_metadata_same_state(const json_t *a, const json_t *b);

/* These give -1 for what the metadata does not say. */
int64_t neap_metadata_sequence(const json_t *metadata);
int64_t neap_metadata_number(const json_t *metadata, const char *field);
int64_t neap_metadata_entry(const json_t *metadata, const char *field, const char *name);
/* The serde of a store's keys (`part` 0) or values (1), or NULL. */
const char *neap_metadata_serde(const json_t *metadata, const char *store, size_t part);
/* A record that the task had read from the topic by then. */
neap_fingerprint neap_metadata_record(const json_t *metadata, const char *topic);
/* Names the topics that a state was built from, but for the job's own. */
void neap_metadata_list_inputs(const json_t *metadata, const char *own_prefix, neap_buffer *list);

#endif
