/* The stored form of a table's keys, and what they show of the partitioner that placed them. */
#ifndef NEAP_TABLE_KEYS_H
#define NEAP_TABLE_KEYS_H

#include "neap/job.h"
#include "neap/placement.h"
#include "neap/record.h"

/* Of the different keys in one or more partitions. */
typedef struct {
    int64_t keys;
    int64_t strays;     /* Those that partition_by would send to another partition. */
    int64_t respelt;    /* Those that were not written in their canonical spelling. */
    unsigned written;   /* The partitioners that explain all of them, as they were written. */
    unsigned as_values; /* And those that do in their canonical spellings. */
    int64_t first_hash; /* Of the first record, or 0. */
    int64_t frame;      /* That of all of them; 0 if there are none, or NEAP_MIXED_FRAMES. */
} neap_key_evidence;

#define NEAP_MIXED_FRAMES 2

#define NEAP_NO_KEY_EVIDENCE                                                                                 \
    ((neap_key_evidence){.written = NEAP_PLACED_BY_ANY, .as_values = NEAP_PLACED_BY_ANY})

/* A key's canonical spelling in this serde, which is the key itself or the contents of `room`. */
neap_bytes neap_table_keys_spell(neap_serde serde, neap_bytes key, neap_buffer *room);
/* The same for the key of a record of `stream`, which is unwrapped first. Nil if it has none. */
neap_bytes neap_table_keys_of_record(const neap_stream *stream, neap_serde serde, const neap_record *record,
                                     neap_buffer *room);
/* Turns an integer key of a record into one of a store, and back. Other keys stay as they are. */
neap_bytes neap_table_keys_flip(neap_serde serde, neap_bytes key, char room[sizeof(int64_t)]);

/* A hash of what a key is partitioned by besides its value: its serde, and the id in its prefix. */
int64_t neap_table_keys_frame(const neap_stream *stream, const neap_record *record);

void neap_key_evidence_add(neap_key_evidence *evidence, const neap_stream *stream, const neap_record *record,
                           neap_bytes canonical, int32_t partition_count);
void neap_key_evidence_merge(neap_key_evidence *evidence, const neap_key_evidence *other);

#endif
