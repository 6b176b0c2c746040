/* What this container knows of each partition that it reads, beyond the life of one reader. An entry stays at
 * its address until the table is freed. Safe from any thread.
 *
 * This module keeps the log's start and end offsets. It asks the brokers for the ends, since a fetch tells
 * the end only of a partition that is being read, and lag matters most for one that is not. */
#ifndef NEAP_KAFKA_PARTITIONS_H
#define NEAP_KAFKA_PARTITIONS_H

#include "topic_cache.h"

/* reader.c owns this. Only the loop writes it. */
typedef struct {
    struct kafka_reader *reader;           /* Or NULL. */
    atomic_bool stuck;                     /* Its reader gets nothing, though the log has more. */
    atomic_bool gap, replaced;             /* What its last reader found. */
    _Atomic int64_t high;                  /* The high watermark at its last fetch, or -1. */
    neap_fingerprint popped, given, ahead; /* See kafka_reader_fingerprint. */
} kafka_read_state;

/* committed_offsets.c owns this. Locate, commit and the loop use it, under the table's lock. */
typedef struct {
    int64_t offset, visible_at_ms;
    char *metadata;
} kafka_committed_offset;

typedef struct kafka_partition {
    struct kafka_partition *next;
    int source;
    int32_t partition;
    kafka_read_state read;
    kafka_committed_offset committed; /* An input's. */

    atomic_bool watched;    /* Loop. One of this container's tasks reads it, so its end is asked for. */
    _Atomic int64_t oldest; /* Locate. */
    _Atomic int64_t end, end_at_ms; /* Locate and metadata. The loop resets `end` and `stable_end`. */
    _Atomic int64_t stable_end;     /* Metadata. The last stable offset; -1 unless its reader is stuck. */
    _Atomic int64_t written_end;    /* Locate and commit. How far a changelog is known to reach. */
    int64_t short_since_ms;         /* Metadata. Since when `end` has been before `written_end`; else 0. */
    atomic_bool lost;               /* Metadata and commit. A changelog that has lost records. */
} kafka_partition;

typedef struct {
    kafka_context *context;
    _Atomic int32_t silent_broker; /* Metadata. A leader that did not say where its partitions end, or -1. */
    kafka_mutex lock;
    kafka_partition *_Atomic first; /* Any thread, under `lock`. */
    neap_buffer *index;             /* Likewise. By source, an array of pointers by partition. */
} kafka_partitions;

void kafka_partitions_init(kafka_partitions *partitions, kafka_context *context);
/* While the job is still there. */
void kafka_partitions_free(kafka_partitions *partitions);
/* Makes the entry if need be. */
kafka_partition *kafka_partitions_get(kafka_partitions *partitions, int source, int32_t partition);
/* Whether to ask for its end. If not, the last one is forgotten. */
void kafka_partition_watch(kafka_partition *known, bool watched);

/* Takes the log's start and end from a `locate`. */
void kafka_partitions_note_location(kafka_partitions *partitions, const neap_location *location);
/* Takes a changelog's end from changes that were committed. */
void kafka_partitions_note_changes(kafka_partitions *partitions, const neap_changes *changes);
/* Fails the job, and every later commit to this changelog, since it no longer has what was written to it. */
void kafka_partitions_lose_changelog(kafka_partitions *partitions, kafka_partition *known);
/* Blocks. `fetcher` is a read_committed consumer, whose ends stop at open transactions. */
void kafka_partitions_refresh_ends(kafka_partitions *partitions, kafka_topic_cache *cache,
                                   rd_kafka_t *fetcher);

#endif
