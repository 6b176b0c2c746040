/* What scripts can read of their task. */
#include "runtime.h"

const char *neap_task_name(const neap_task *task)
{
    return task->name;
}

int32_t neap_task_partition(const neap_task *task)
{
    return task->partition;
}

bool neap_task_reads(const neap_task *task, int source)
{
    return task->partition < task->container->partition_counts[source];
}

bool neap_task_is_calling(const neap_task *task)
{
    return task->container->calling == task;
}

bool neap_task_is_caught_up(const neap_task *task)
{
    const neap_container *container = task->container;
    if (!task->positioned || task->batched > task->in_hand)
        return false;
    for (int i = 0; i < container->job->input_count; i++) {
        const task_input *input = &task->inputs[i];
        int64_t in_hand = container->cause && container->cause->source == i;
        if (input->reader && !input->ended && container->io->lag(input->reader) != in_hand)
            return false;
    }
    return true;
}

neap_store *neap_task_store(neap_task *task, int store)
{
    return neap_state_store(task->state, store);
}
