#include "destinations.h"

#include <stdlib.h>
#include <utlist.h>

/* Long enough for a restart, since several calls at one place may each send the task back. */
#define KEPT_AFTER_USE_MS 10000

typedef struct neap_missing_topic {
    struct neap_missing_topic *next;
    char *topic, *reason;
    int64_t progress, until_ms;
    bool for_replay;
} missing_topic;

static void forget(neap_task *task, missing_topic *missing)
{
    LL_DELETE(task->missing_topics, missing);
    free(missing->topic);
    free(missing->reason);
    free(missing);
}

static missing_topic *recall(neap_task *task, const char *topic)
{
    missing_topic *found = NULL;
    for (missing_topic *missing = task->missing_topics, *next; missing; missing = next) {
        next = missing->next;
        if (neap_task_progress(task) > missing->progress || task->container->now_ms >= missing->until_ms)
            forget(task, missing);
        else if (strcmp(missing->topic, topic) == 0)
            found = missing;
    }
    return found;
}

neap_lookup neap_destinations_find(neap_task *task, const neap_stream *output, const char *topic,
                                   neap_destination **destination, neap_error *error)
{
    neap_container *container = task->container;
    neap_lookup found = container->io->destination(container->system, output, topic, destination, error);
    missing_topic *missing = recall(task, topic);
    if (!missing)
        return found;
    if (found == NEAP_FOUND) {
        forget(task, missing);
        return found;
    }
    if (neap_task_is_calling(task))
        missing->until_ms = neap_time_after(container->now_ms, KEPT_AFTER_USE_MS);
    neap_error_set(error, "%s", missing->reason);
    return NEAP_NOT_FOUND;
}

void neap_destinations_note_missing(neap_task *task, const char *topic, const char *reason, int64_t progress)
{
    missing_topic *missing = recall(task, topic);
    if (!missing) {
        missing = neap_alloc(1, sizeof *missing);
        *missing = (missing_topic){.topic = neap_strdup(topic), .reason = neap_strdup(reason)};
        LL_PREPEND(task->missing_topics, missing);
    }
    missing->progress = progress > missing->progress ? progress : missing->progress;
    missing->until_ms = NEAP_NEVER;
}

void neap_destinations_keep_for_replay(neap_task *task)
{
    for (missing_topic *missing = task->missing_topics; missing; missing = missing->next)
        missing->for_replay = true;
}

void neap_destinations_forget(neap_task *task, bool all)
{
    for (missing_topic *missing = task->missing_topics, *next; missing; missing = next) {
        next = missing->next;
        if (all || !missing->for_replay)
            forget(task, missing);
    }
}
