/* Gathers records for a task that has `put`, and delivers them.
 *
 * A batch owns copies of its records. Once it has been offered, it takes no more, so a retry or a reload sees
 * the same ones. The task's positions pass a record only when it is done with. */
#ifndef NEAP_BATCH_H
#define NEAP_BATCH_H

#include "call.h"
#include "flush.h"
#include "neap/framing.h"

/* Zeroed is empty. */
typedef struct {
    neap_queue records;
    struct neap_batch_entry *entries; /* The `count` that are not processed yet start at `first`. */
    const neap_record **offered;
    size_t first, count, capacity, bytes;
    size_t span;    /* How many entries the latest call covers. */
    size_t in_hand; /* The same while that call runs, and else 0. */
    int64_t due_at_ms;
    bool closed; /* It takes no more. */
    bool one_at_a_time;
} neap_batch;

/* Takes what records it can, and says whether the batch is due. */
bool neap_batch_gather(neap_task *task, neap_supply *supply);
/* Calls `put` once: with the whole batch, or with part of it when looking for a bad record. */
void neap_batch_deliver(neap_task *task);
/* Makes such a call again, or resumes it. */
void neap_batch_offer(neap_call *put);
/* An id that was unknown when its record came is asked for again, as after a reload. */
bool neap_batch_awaits_schema(const neap_task *task, neap_schema_id *awaited);
/* Drops the batch, whose records must then be read again. */
void neap_batch_discard(neap_task *task);

#endif
