#include "destinations.h"

#include <stdlib.h>

#include "task.h"

/* Long enough for a restart, since several calls at one place may each send the task back. */
#define KEPT_AFTER_USE_MS 10000

typedef struct neap_missing_topic {
    struct neap_missing_topic *next;
    char *topic, *reason;
    int64_t progress, until_ms;
    bool for_replay;
} missing_topic;

neap_output *neap_destinations_resolve(const neap_env *env, const neap_job *job, neap_error *error)
{
    neap_output *outputs = neap_alloc((size_t)job->output_count, sizeof *outputs);
    for (int i = 0; i < job->output_count; i++) {
        const neap_stream *output = &job->outputs[i];
        if (output->topic && env->io->destination(env->system, output, output->topic, &outputs[i].destination,
                                                  error) != NEAP_FOUND) {
            neap_error_set(error, "output '%s': %s", output->id, error->message);
            free(outputs);
            return NULL;
        }
        outputs[i].messages = neap_metrics_builtin(env->metrics, NEAP_COUNTER, "neap_messages_out_total",
                                                   "Records sent.", "stream", output->id, NULL);
    }
    return outputs;
}

void neap_destinations_note_found(neap_output *output, neap_destination *destination)
{
    output->destination = destination;
}

static void forget(missing_topic **slot)
{
    missing_topic *missing = *slot;
    *slot = missing->next;
    free(missing->topic);
    free(missing->reason);
    free(missing);
}

/* Its place in the list, or the empty one at the end. Forgets outdated ones on the way. */
static missing_topic **recall(neap_task *task, const char *topic)
{
    missing_topic **slot = &task->missing_topics.first;
    while (*slot) {
        if (neap_inputs_progress(task) > (*slot)->progress || task->env->now_ms >= (*slot)->until_ms)
            forget(slot);
        else if (strcmp((*slot)->topic, topic) != 0)
            slot = &(*slot)->next;
        else
            break;
    }
    return slot;
}

neap_lookup neap_destinations_find(neap_task *task, const neap_stream *output, const char *topic,
                                   neap_destination **destination, neap_error *error)
{
    neap_env *env = task->env;
    neap_lookup found = env->io->destination(env->system, output, topic, destination, error);
    missing_topic **slot = recall(task, topic);
    missing_topic *missing = *slot;
    if (!missing)
        return found;
    if (found == NEAP_FOUND) {
        forget(slot);
        return found;
    }
    if (neap_task_is_calling(task))
        missing->until_ms = neap_time_after(env->now_ms, KEPT_AFTER_USE_MS);
    neap_error_set(error, "%s", missing->reason);
    return NEAP_NOT_FOUND;
}

void neap_missing_topics_add(neap_task *task, const char *topic, const char *reason, int64_t progress)
{
    missing_topic **slot = recall(task, topic);
    if (!*slot) {
        *slot = neap_alloc(1, sizeof **slot);
        **slot =
            (missing_topic){.topic = neap_strdup(topic), .reason = neap_strdup(reason), .progress = progress};
    }
    missing_topic *missing = *slot;
    missing->progress = progress > missing->progress ? progress : missing->progress;
    missing->until_ms = NEAP_NEVER;
}

void neap_missing_topics_keep_for_replay(neap_missing_topics *topics)
{
    for (missing_topic *missing = topics->first; missing; missing = missing->next)
        missing->for_replay = true;
}

void neap_missing_topics_forget(neap_missing_topics *topics, bool all)
{
    for (missing_topic **slot = &topics->first; *slot;) {
        if (all || !(*slot)->for_replay)
            forget(slot);
        else
            slot = &(*slot)->next;
    }
}
