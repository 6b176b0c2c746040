#include "pacing.h"

#include <stdlib.h>

#include "snapshot.h"

#define SLOW_MS 5000 /* A third of the shortest timeout that a transaction has by default. */
#define AIM_MS 3000
#define QUICK_MS 1000
#define LEAST_BYTES (64 * NEAP_KIB)
#define FORGET_MS 600000

typedef struct neap_pacing {
    size_t limit_bytes;
    int64_t slow_at_ms;

    /* All tasks' changes are added up once a step, and then follow those of the task that has its turn. */
    int64_t counted_at_ms;
    size_t total_bytes, task_bytes;
    int32_t partition;
} neap_pacing;

static size_t committed_bytes(const neap_container *container)
{
    size_t bytes = 0;
    for (size_t i = 0; i < container->task_count; i++)
        for (int store = 0; container->tasks[i]->in_flight && store < container->job->store_count; store++)
            bytes += container->tasks[i]->in_flight->changes[store].size;
    return bytes;
}

void neap_pacing_note_commit(neap_container *container, bool succeeded)
{
    size_t bytes = committed_bytes(container);
    int64_t took_ms = container->system->transaction_ms;
    neap_pacing *pacing = container->pacing;
    if (took_ms >= SLOW_MS && bytes > LEAST_BYTES) {
        size_t limit = succeeded ? bytes * AIM_MS / (size_t)took_ms : bytes / 8;
        limit = limit > LEAST_BYTES ? limit : LEAST_BYTES;
        if (!pacing) {
            neap_log(NEAP_LOG_INFO,
                     "a checkpoint of %zu KiB was slow to commit, so the next ones are kept smaller",
                     bytes / NEAP_KIB);
            pacing = container->pacing = neap_alloc(1, sizeof *pacing);
        }
        *pacing = (neap_pacing){.limit_bytes = limit, .slow_at_ms = container->now_ms};
    } else if (pacing) {
        if (succeeded && took_ms < QUICK_MS && bytes >= pacing->limit_bytes / 2)
            pacing->limit_bytes *= 2;
        if (pacing->limit_bytes > (size_t)container->job->cache_mb * NEAP_MIB ||
            container->now_ms - pacing->slow_at_ms > FORGET_MS) {
            free(pacing);
            container->pacing = NULL;
        }
    }
}

/* A task that cannot checkpoint for now must not hold up those that can. */
static size_t changed_bytes(const neap_task *task)
{
    return task->positioned && !task->parking && !task->flush_retries ? neap_state_changed_bytes(task->state)
                                                                      : 0;
}

bool neap_pacing_holds(neap_task *task)
{
    neap_container *container = task->container;
    neap_pacing *pacing = container->pacing;
    size_t bytes = changed_bytes(task);
    /* A total that is past the limit may be from before a snapshot. */
    if (pacing->counted_at_ms != container->now_ms || pacing->total_bytes >= pacing->limit_bytes) {
        pacing->total_bytes = 0;
        for (size_t i = 0; i < container->task_count; i++)
            pacing->total_bytes += changed_bytes(container->tasks[i]);
    } else if (pacing->partition == task->partition) {
        pacing->total_bytes += bytes - pacing->task_bytes;
    }
    pacing->counted_at_ms = container->now_ms;
    pacing->partition = task->partition;
    pacing->task_bytes = bytes;

    bool holds = pacing->total_bytes >= pacing->limit_bytes && neap_checkpoints_are_automatic(container);
    container->checkpoint_due |= holds;
    return holds;
}
