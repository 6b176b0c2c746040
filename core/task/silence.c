#include "silence.h"

#include <stdlib.h>

#include "task.h"

#define COUNT_INTERVAL_MS 1000
/* After a longer gap the process may have been frozen, and what its readers say is old. */
#define LONGEST_GAP_MS 3000
#define LULL_MS 10000
#define AFTER_LULL_MS 2000

void neap_silence_init(neap_silence *silence, const neap_job *job)
{
    silence->inputs = neap_alloc((size_t)job->input_count, sizeof *silence->inputs);
}

void neap_silence_free(neap_silence *silence)
{
    free(silence->inputs);
}

void neap_silence_restore(neap_task *task, const json_t *metadata)
{
    const neap_env *env = task->env;
    task->silence = (neap_silence){task->silence.inputs, env->now_ms, env->now_ms, NEAP_AT_ONCE};
    for (int i = 0; i < env->job->input_count; i++) {
        int64_t heard_ms = neap_metadata_entry(metadata, NEAP_FIELD_HEARD, env->job->sources[i].topic);
        task->silence.inputs[i] = (neap_input_silence){.heard_ms = heard_ms < 0 ? env->wall_ms : heard_ms};
    }
}

void neap_silence_describe(const neap_task *task, json_t *metadata)
{
    const neap_job *job = task->env->job;
    if (!task->env->stop_at_head)
        return;
    json_t *inputs = json_object();
    for (int i = 0; i < job->input_count; i++)
        if (job->sources[i].role == NEAP_STREAM_INPUT)
            json_object_set_new(inputs, job->sources[i].topic,
                                json_integer(task->silence.inputs[i].heard_ms));
    json_object_set_new(metadata, NEAP_FIELD_HEARD, inputs);
}

void neap_silence_break(neap_task *task, int source)
{
    neap_silence *silence = &task->silence;
    const neap_env *env = task->env;
    silence->inputs[source].silent_ms = 0;
    silence->inputs[source].heard_ms = env->wall_ms;
    /* What ends a lull is likely to reach the other partitions too, in a moment. */
    if (env->now_ms - silence->moved_ms >= LULL_MS && !env->clock->manual && !env->stop_at_head) {
        silence->trusted_from_ms = env->now_ms + AFTER_LULL_MS;
        for (int i = 0; i < env->job->input_count; i++)
            silence->inputs[i].caught_up = false;
    }
    silence->moved_ms = env->now_ms;
}

/* A reader whose broker is away is at the last head that it heard of. */
static bool is_cut_off(const neap_task *task, int source)
{
    const neap_env *env = task->env;
    neap_obstacle obstacle;
    return env->io->obstacle &&
           env->io->obstacle(env->system, NEAP_WORK_READ, source, task->partition, &obstacle);
}

void neap_silence_count(neap_task *task)
{
    neap_silence *silence = &task->silence;
    neap_env *env = task->env;
    int64_t passed_ms = env->now_ms - silence->counted_ms;
    silence->counted_ms = env->now_ms;
    if (!env->clock->manual && passed_ms > LONGEST_GAP_MS) {
        passed_ms = LONGEST_GAP_MS;
        silence->trusted_from_ms = env->now_ms + COUNT_INTERVAL_MS;
    }
    for (int source = 0; source < env->job->input_count; source++) {
        neap_input_silence *input = &silence->inputs[source];
        if (env->job->sources[source].role != NEAP_STREAM_INPUT || !task->inputs.each[source].reader)
            continue;
        const neap_record *record;
        neap_read read = neap_inputs_peek(task, source, &record);
        if (read == NEAP_READ_END && env->stop_at_head) {
            input->silent_ms = neap_time_later(env->started_ms - input->heard_ms, 0);
            input->caught_up = true;
            continue;
        }
        bool at_head = read == NEAP_READ_HEAD && !is_cut_off(task, source);
        input->silent_ms = neap_time_after(input->silent_ms, at_head ? passed_ms : 0);
        input->caught_up = at_head && env->now_ms >= silence->trusted_from_ms;
    }
    if (!env->clock->manual && env->job->store_count > 0)
        neap_wake_at(env, env->now_ms + COUNT_INTERVAL_MS);
}
