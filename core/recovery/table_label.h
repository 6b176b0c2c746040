/* The label of a table's local copy: what the copy was made from, and how far it has read. docs/formats.md
 * lists its fields. A copy is trusted only if going on from it gives what reading the topic afresh would. */
#ifndef NEAP_TABLE_LABEL_H
#define NEAP_TABLE_LABEL_H

#include <jansson.h>

#include "environment.h"
#include "table_keys.h"
#include "table_schemas.h"

/* How far a copy has come in one partition. */
typedef struct {
    int64_t oldest;        /* Where the log began when the copy did. */
    int64_t position;      /* The next offset to read. */
    neap_fingerprint last; /* The last record that it read. */
    int64_t current_ms;    /* By the wall clock. It had read each tombstone that was written before then. */
} neap_table_mark;

/* What it says of the copy as a whole. */
typedef struct {
    int64_t dropped_ms;
    neap_key_evidence evidence;
} neap_table_summary;

/* All that the rows depend on, besides the records. The caller frees both of these texts. */
char *neap_table_label_identity(const neap_env *env, int source);
char *neap_table_label_text(const char *identity, neap_table_summary summary,
                            const neap_table_schemas *schemas, const neap_table_mark *marks, size_t count);

/* NULL if the copy can go on, provided that the logs still have its last records; else the reason why not. */
const char *neap_table_label_distrust(json_t *label, const char *identity, const neap_location *logs,
                                      size_t count, int64_t wall_ms);
/* Of a label that is trusted. */
neap_table_summary neap_table_label_summary(json_t *label);
void neap_table_label_read_schemas(json_t *label, neap_table_schemas *schemas);
neap_table_mark neap_table_label_mark(json_t *label, size_t index);

neap_fingerprint neap_table_label_fingerprint(const neap_record *record);

#endif
