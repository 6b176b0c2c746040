/* What this container knows of each partition that it reads, beyond the life of one reader. An entry stays at
 * its address until the table is freed. Each field names the thread that writes it; any may read those that
 * are atomic. */
#ifndef NEAP_KAFKA_PARTITIONS_H
#define NEAP_KAFKA_PARTITIONS_H

#include "link.h"

typedef struct kafka_partition {
    struct kafka_partition *_Atomic next;
    int source;
    int32_t partition;

    /* The run loop's. */
    struct kafka_reader *reader; /* Or NULL. */
    atomic_bool watched;         /* One of this container's tasks reads it, so its end is asked for. */
    atomic_bool stuck;           /* Its reader gets nothing, though the log has more. */
    atomic_bool gap, replaced;   /* What its last reader found. */
    _Atomic int64_t high;        /* The end at its last fetch, or -1. */
    neap_fingerprint popped, given, ahead; /* See kafka_partition_fingerprint. */

    /* The metadata thread's, and the surveyor's when it locates the partition. */
    _Atomic int64_t oldest, end, end_at_ms;
    _Atomic int64_t stable_end; /* Where the first open transaction begins; -1 unless it is `stuck`. */
    int64_t short_since_ms;     /* Since when each answer has put a changelog before `written_end`; else 0. */

    /* A changelog's: theirs, and the committer's. */
    _Atomic int64_t written_end;
    atomic_bool lost;

    /* An input's committed offset, under the table's lock; see offsets.h. */
    int64_t checkpoint, visible_at_ms;
    char *metadata;
} kafka_partition;

typedef struct {
    kafka_link *link;
    kafka_partition *_Atomic first;
    kafka_monitor monitor; /* Guards the index. */
    neap_buffer *index;    /* By source, an array of pointers by partition. */
} kafka_partitions;

void kafka_partitions_init(kafka_partitions *partitions, kafka_link *link);
/* While the job is still there. */
void kafka_partitions_free(kafka_partitions *partitions);
/* Makes the entry if need be. Safe from any thread. */
kafka_partition *kafka_partitions_get(kafka_partitions *partitions, int source, int32_t partition);
/* Its task has gone, so another container may now move it on. */
void kafka_partitions_forget(kafka_partitions *partitions, kafka_partition *known);
/* Fails the link, and every later commit to this changelog, since it no longer has what was written to it. */
void kafka_partitions_lose_changelog(kafka_partitions *partitions, kafka_partition *known);

/* The system's `fingerprint`. */
neap_fingerprint kafka_partition_fingerprint(kafka_partition *known, int64_t offset);

#endif
