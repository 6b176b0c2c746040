#include "bad_rows.h"

#include <stdlib.h>

#include "closing.h"
#include "dead_letter.h"
#include "task.h"

#define KEPT_VALUE_BYTES (16 * NEAP_MIB) /* Past this, letters wait without their values. */
#define KEPT_BYTES (128 * NEAP_MIB)
#define TURN_LETTERS 512

typedef struct bad_row {
    struct bad_row *next;
    char *problem;
    bool lacks_value;
    int64_t sequence; /* Of the sender's last checkpoint before it was sent. */
    neap_record record;
    char bytes[];
} bad_row;

/* Oldest first. */
typedef struct neap_letter_queue {
    bad_row *first, *unsent, *last;
    size_t count, bytes;
    const neap_task *sender; /* Of those before `unsent`. */
} letter_queue;

static size_t size_of(const bad_row *row)
{
    return sizeof *row + neap_record_size(&row->record) + strlen(row->problem);
}

static void keep(letter_queue *rows, neap_record record, const char *problem)
{
    bool lacks_value = rows->bytes > KEPT_VALUE_BYTES && record.value.size > 0;
    record.value = lacks_value ? NEAP_NIL : record.value;
    bad_row *row = neap_alloc(1, sizeof *row + neap_record_size(&record));
    row->problem = neap_strdup(problem);
    row->lacks_value = lacks_value;
    neap_record_copy(&row->record, &record, row->bytes);
    *(rows->first ? &rows->last->next : &rows->first) = row;
    rows->last = row;
    rows->unsent = rows->unsent ? rows->unsent : row;
    rows->count++;
    rows->bytes += size_of(row);
}

static void drop_first(letter_queue *rows)
{
    bad_row *row = rows->first;
    rows->first = row->next;
    rows->count--;
    rows->bytes -= size_of(row);
    free(row->problem);
    free(row);
}

typedef struct {
    neap_task_set *set;
    neap_task *owner;
} table_readers;

static void hold_readers(const table_readers *readers, const neap_record *record, const char *problem)
{
    NEAP_EACH_TASK (readers->set, task) {
        if ((readers->owner && readers->owner != task) || task->hold.error || task->phase >= TASK_CLOSING)
            continue;
        neap_call *call = neap_call_create_decode(readers->set, task, record, problem);
        neap_policy_hold(call, task);
        neap_call_free(call);
    }
}

/* Returns whether the table moves past the record. */
static bool meet(const table_readers *readers, neap_table_copy *copy, const neap_record *record,
                 const char *problem)
{
    const neap_job *job = readers->set->env->job;
    if (neap_policy_holds(readers->set)) {
        hold_readers(readers, record, problem);
        return false;
    }
    neap_bad_rows *all = readers->owner ? &readers->owner->bad_rows : &readers->set->bad_rows;
    if (!all->by_table)
        all->by_table = neap_alloc((size_t)job->table_count, sizeof *all->by_table);
    letter_queue *rows = &all->by_table[copy->table];

    bool lettered = job->on_error == NEAP_POLICY_DEAD_LETTER;
    bool moves_on = neap_policy_moves_on(job) && !(lettered && rows->bytes > KEPT_BYTES);
    neap_error error;
    if (moves_on)
        neap_error_set(&error, "%s", problem);
    else if (lettered)
        neap_error_set(&error,
                       "%s. %zu such records wait to become dead letters, and there is no room for more: "
                       "mend the topic, or set task.on.error to skip",
                       problem, rows->count);
    else
        neap_error_set(&error, "%s. To go on without it, set task.on.error to skip or dead_letter", problem);
    if (moves_on && lettered) {
        keep(rows, *record, problem);
        neap_table_copy_owe_letters(copy, true);
    }
    neap_call *call = neap_call_create_decode(readers->set, readers->owner, record, error.message);
    (moves_on ? neap_policy_report : neap_policy_halt)(call);
    neap_call_free(call);
    return moves_on;
}

static neap_row_fate judge(void *argument, neap_table_copy *copy, const neap_record *record,
                           const char *problem, neap_event_time *time)
{
    const table_readers *readers = argument;
    neap_task_set *set = readers->set;
    if (problem)
        return meet(readers, copy, record, problem) ? NEAP_ROW_SKIPPED : NEAP_ROW_STOPS;
    /* A serde's module is ready once the container has started. */
    if (!neap_backoff_is_over(&set->retries.backoff, set->env) ||
        (copy->source->value.is_module && !set->code.started))
        return NEAP_ROW_STOPS;
    neap_call *failed = neap_call_find_time(set, NULL, record, time);
    if (!failed)
        return NEAP_ROW_TAKEN;
    bool retries = failed->outcome == NEAP_RETRY; /* Its serde has asked for that. */
    if (retries)
        neap_retry_schedule(failed);
    bool moves_on = !retries && meet(readers, copy, record, failed->raised.error.message);
    neap_call_free(failed);
    return moves_on ? NEAP_ROW_SKIPPED : NEAP_ROW_STOPS;
}

bool neap_bad_rows_poll_tables(neap_task_set *set, neap_task *owner)
{
    if (neap_tables_poll(owner ? &owner->tables : &set->global_tables, judge, &(table_readers){set, owner}))
        return true;
    if (owner)
        neap_task_restart(owner);
    return owner != NULL;
}

void neap_bad_rows_close_tables(neap_bad_rows *rows, neap_tables *tables)
{
    for (int table = 0; rows->by_table && table < tables->env->job->table_count; table++)
        while (rows->by_table[table].first)
            drop_first(&rows->by_table[table]);
    free(rows->by_table);
    rows->by_table = NULL;
    neap_tables_close(tables);
}

/* Of the copy that the task sees; NULL if there are none. */
static letter_queue *letters_of(const neap_task *task, int table)
{
    letter_queue *all = (task->tables.copies[table] ? task->bad_rows : task->set->bad_rows).by_table;
    return all && all[table].first ? &all[table] : NULL;
}

static void send_letters(letter_queue *rows, neap_task *task)
{
    neap_env *env = task->env;
    rows->sender = task;
    for (int sent = 0; rows->unsent && sent < TURN_LETTERS && !env->interrupted; sent++) {
        bad_row *row = rows->unsent;
        neap_dead_letter letter = {.record = &row->record,
                                   .lacks_value = row->lacks_value,
                                   .partition = row->record.partition,
                                   .stage = "table",
                                   .message = row->problem};
        neap_send_buffer sends = {0};
        neap_error error;
        if (!neap_dead_letter_stage(task, &sends, &letter, &error)) {
            neap_env_fail(env, "table '%s': a dead letter cannot be sent: %s",
                          env->job->sources[row->record.source].id, error.message);
            return;
        }
        neap_effects_accept_sends(task, &sends, true);
        neap_send_buffer_free(&sends);
        row->sequence = task->snapshots.sequence;
        rows->unsent = row->next;
    }
    neap_env_interrupt(env);
}

void neap_bad_rows_send(neap_task *task)
{
    const neap_job *job = task->env->job;
    for (int table = 0; table < job->table_count && job->dead_letter_output >= 0; table++) {
        letter_queue *rows = letters_of(task, table);
        if (rows && rows->unsent && !task->env->interrupted &&
            (rows->first == rows->unsent || rows->sender == task))
            send_letters(rows, task);
    }
}

void neap_bad_rows_note_commit(const neap_task *task, int64_t sequence)
{
    for (int table = 0; table < task->env->job->table_count; table++) {
        letter_queue *rows = letters_of(task, table);
        while (rows && rows->sender == task && rows->first != rows->unsent &&
               rows->first->sequence < sequence)
            drop_first(rows);
        if (rows && !rows->first)
            neap_table_copy_owe_letters(neap_task_table_copy(task, table), false);
    }
}

void neap_bad_rows_note_closed(const neap_task *task)
{
    for (int table = 0; table < task->env->job->table_count; table++) {
        letter_queue *rows = letters_of(task, table);
        if (rows && rows->sender == task) {
            rows->sender = NULL;
            rows->unsent = rows->first;
        }
    }
}
