#include "table_wait.h"

#include "task.h"

bool neap_table_wait_is_needed(neap_task *task, neap_event_time time)
{
    for (int table = 0; table < task->env->job->table_count; table++) {
        const neap_table_copy *copy = neap_task_table_copy(task, table);
        for (size_t i = 0; copy && i < copy->partition_count; i++) {
            const neap_record *row;
            if (task->env->io->peek(copy->partitions[i].reader, &row) == NEAP_READ_RECORD &&
                row->timestamp_ms <= time.ms)
                return true;
        }
    }
    return false;
}
