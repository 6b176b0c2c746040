#include "upkeep.h"

#include <stdlib.h>

#include "checkpoint.h"
#include "closing.h"
#include "monitor.h"
#include "restore.h"
#include "stamp.h"
#include "tables.h"

#define SMALLEST_WORTH_SHRINKING (128 * NEAP_KIB)
#define SAVES_PER_STEP 4
#define EXPIRY_SLICE 1024
#define SHORTEST_EXPIRY_INTERVAL_MS 1000

static size_t cache_budget(const neap_container *container)
{
    return (size_t)container->job->cache_mb * NEAP_MIB;
}

/* Damage is mended by a restore, where there is a changelog. Any other fault, such as a full disk, would only
 * happen again. */
static void handle_fault(neap_task *task)
{
    neap_container *container = task->container;
    bool damage;
    bool in_use = task->positioned || task->phase == TASK_RESTORING || task->phase == TASK_STARTING;
    const char *fault = in_use && task->state ? neap_state_fault(task->state, &damage) : NULL;
    if (!fault)
        return;
    if (damage && container->system->short_changelogs)
        neap_container_fail(container, "%s: %s. On files there is no changelog to rebuild it from. %s",
                            task->name, fault,
                            container->state_folder ? "Restore the state folder from a copy, or delete it to "
                                                      "start from the beginning"
                                                    : "Run the job again");
    else if (damage)
        neap_log(NEAP_LOG_WARN, "%s: %s; it is rebuilt from the changelog", task->name, fault);
    else
        neap_container_fail(container, "%s: %s. Nothing is lost: a new run goes on from the last checkpoint",
                            task->name, fault);
    neap_task_abandon(task);
}

/* The state with the largest cache, not counting what is being shrunk already, or cannot be. */
typedef struct {
    size_t total, unattended, largest;
    neap_task *task;
    neap_table_copy *table;
} cache_survey;

static bool survey_state(cache_survey *survey, const neap_state *state, size_t attended_bytes)
{
    size_t bytes = neap_state_memory_bytes(state);
    survey->total += bytes;
    bytes = bytes > attended_bytes ? bytes - attended_bytes : 0;
    survey->unattended += bytes;
    if (bytes <= survey->largest)
        return false;
    *survey = (cache_survey){.total = survey->total, .unattended = survey->unattended, .largest = bytes};
    return true;
}

static void survey_tables(cache_survey *survey, const neap_job *job, neap_table_copy **copies)
{
    for (int i = 0; i < job->table_count; i++)
        if (copies[i] && survey_state(survey, copies[i]->state, 0))
            survey->table = copies[i];
}

static void shrink_table(neap_container *container, const neap_table_copy *table)
{
    neap_error error;
    if (!neap_monitor_save(container, table->state, "{}", &error) || !neap_state_shrink(table->state, &error))
        neap_container_fail(container, "table '%s': %s", table->source->id, error.message);
}

/* A failure is the state's fault, which the next step finds. */
static void shrink_task(neap_task *task)
{
    neap_error error;
    if (task->restore) {
        (void)(neap_restore_save(task, &error) && neap_state_shrink(task->state, &error));
        return;
    }
    task->wants_save = task->wants_shrink = true;
    if (neap_checkpoints_are_automatic(task->container) && neap_state_changed_bytes(task->state) > 0)
        task->wants_checkpoint = true;
}

static void keep_to_budget(neap_container *container)
{
    cache_survey survey = {.largest = SMALLEST_WORTH_SHRINKING};
    size_t changed_bytes = 0;
    survey_tables(&survey, container->job, container->global_tables);
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        survey_tables(&survey, container->job, task->tables);
        if (!task->state || task->phase == TASK_LOCATING || task->phase >= TASK_CLOSING)
            continue;
        changed_bytes += task->positioned ? neap_state_changed_bytes(task->state) : 0;
        if (survey_state(&survey, task->state, task->wants_shrink ? SIZE_MAX : task->spilled_bytes))
            survey.task = task;
    }
    container->cached_bytes = survey.total;

    /* A commit holds a copy of the changes, and has to end within its transaction's timeout. */
    if (changed_bytes > cache_budget(container) / 4 && neap_checkpoints_are_automatic(container))
        container->checkpoint_due = true;
    if (survey.unattended <= cache_budget(container) || (!survey.table && !survey.task))
        return;
    if (survey.table)
        shrink_table(container, survey.table);
    else
        shrink_task(survey.task);
    neap_wake_at_once(container);
}

static void expire_entries(neap_container *container)
{
    int64_t shortest_ms = NEAP_NEVER;
    for (int i = 0; i < container->job->store_count; i++)
        if (container->job->stores[i].ttl_ms > 0)
            shortest_ms = neap_time_earlier(shortest_ms, container->job->stores[i].ttl_ms);
    if (shortest_ms == NEAP_NEVER || !neap_is_due(container, container->expire_at_ms))
        return;

    bool more = false;
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        if (task->phase == TASK_RUNNING && !task->wants_save && !task->pending && !task->open_call)
            more |= neap_state_expire(task->state, EXPIRY_SLICE);
    }
    int64_t interval_ms =
        shortest_ms / 100 > SHORTEST_EXPIRY_INTERVAL_MS ? shortest_ms / 100 : SHORTEST_EXPIRY_INTERVAL_MS;
    container->expire_at_ms = more ? container->now_ms : neap_time_after(container->now_ms, interval_ms);
    neap_wake_at(container, more ? NEAP_AT_ONCE : container->expire_at_ms);
}

void neap_upkeep_inspect(neap_container *container)
{
    if (container->job->store_count == 0 && container->job->table_count == 0)
        return;
    expire_entries(container);
    keep_to_budget(container);
    for (size_t i = 0; i < container->task_count; i++)
        handle_fault(container->tasks[i]);
}

static void save_task(neap_task *task)
{
    neap_error error;
    bool saved = true;
    if (task->positioned && task->saved_sequence != task->sequence &&
        neap_state_changed_bytes(task->state) == 0) {
        char *label = neap_stamp_label(task, task->stamp, neap_stamp_time_ms(task->stamp));
        saved = neap_monitor_save(task->container, task->state, label, &error);
        free(label);
        task->saved_sequence = task->sequence;
        task->saved_at_ms = task->container->now_ms;
        task->spilled_bytes = 0;
    }
    if (saved && task->wants_shrink && neap_state_shrink(task->state, &error) &&
        neap_state_changed_bytes(task->state) > 0)
        task->spilled_bytes = neap_state_memory_bytes(task->state);
    task->wants_save = task->wants_shrink = false;
    handle_fault(task);
    neap_wake_at_once(task->container);
}

/* Each save waits for the disk, and all tasks tend to want theirs at once. On files none may be put off, as
 * the next commit replaces the changes that it lacks; nor at a stop, where nothing else waits. */
void neap_upkeep_save(neap_container *container)
{
    size_t left = container->system->short_changelogs || container->stopping ? SIZE_MAX : SAVES_PER_STEP;
    for (size_t i = 0; i < container->task_count && left > 0; i++) {
        if (container->tasks[i]->wants_save && !neap_task_is_checkpointing(container->tasks[i])) {
            save_task(container->tasks[i]);
            left--;
        }
    }
}

void neap_upkeep_flush(neap_container *container)
{
    /* The engine's copies count against the budget too, and must not be what forces a checkpoint. */
    if (container->cached_bytes > cache_budget(container) / 2)
        return;
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        neap_error error;
        if (task->state && task->phase == TASK_RUNNING && !task->open_call &&
            !neap_state_flush(task->state, &error))
            handle_fault(task);
    }
}
