/* The label of a table's local copy: what the copy was made from, and how far it has read. docs/formats.md
 * lists its fields. A copy is trusted only if going on from it gives what reading the topic afresh would. */
#ifndef NEAP_TABLE_LABEL_H
#define NEAP_TABLE_LABEL_H

#include "environment.h"
#include "table_keys.h"

/* How far a copy has come in one partition. */
typedef struct {
    int64_t oldest;        /* Where the log began when the copy did. */
    int64_t position;      /* The next offset to read. */
    neap_fingerprint last; /* The last record that it read. */
    int64_t current_ms;    /* By the wall clock. It had read each tombstone that was written before then. */
} neap_table_mark;

typedef struct {
    int64_t dropped_ms;
    neap_key_evidence evidence;
    size_t partition_count;
    neap_table_mark *marks;
} neap_table_label;

/* All that the rows depend on, besides the records. The caller frees both of these texts. */
char *neap_table_label_identity(const neap_env *env, int source);
char *neap_table_label_text(const neap_table_label *label, const char *identity);
/* Fills in a label that has room for the marks of these `logs`. Returns NULL if the copy can go on, provided
 * that the logs still have its last records, and else the reason why not. */
const char *neap_table_label_read(neap_table_label *label, neap_bytes text, const char *identity,
                                  const neap_location *logs, int64_t wall_ms);
neap_fingerprint neap_table_label_fingerprint(const neap_record *record);

#endif
