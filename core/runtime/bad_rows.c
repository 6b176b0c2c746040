#include "bad_rows.h"

#include <stdlib.h>

#include "dead_letter.h"
#include "effects.h"
#include "outbox.h"
#include "policy.h"

#define KEPT_VALUE_BYTES (16 * NEAP_MIB) /* Past this, letters wait without their values. */
#define KEPT_BYTES (128 * NEAP_MIB)
#define TURN_LETTERS 512

typedef struct neap_bad_row {
    struct neap_bad_row *next;
    char *problem;
    bool lacks_value;
    int64_t sequence; /* Of the sender's last checkpoint before it was sent. */
    neap_record record;
    char bytes[];
} bad_row;

static size_t size_of(const bad_row *row)
{
    return sizeof *row + neap_record_size(&row->record) + strlen(row->problem);
}

static void keep(neap_bad_rows *rows, neap_record record, const char *problem)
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

static void drop_first(neap_bad_rows *rows)
{
    bad_row *row = rows->first;
    rows->first = row->next;
    rows->count--;
    rows->bytes -= size_of(row);
    free(row->problem);
    free(row);
}

static void hold_readers(neap_container *container, const neap_task *owner, neap_call_args *call)
{
    for (size_t i = 0; i < container->task_count; i++) {
        call->task = container->tasks[i];
        if ((!owner || owner == call->task) && !call->task->held && call->task->phase < TASK_CLOSING)
            neap_policy_hold(container, call);
    }
}

bool neap_bad_rows_meet(neap_bad_rows *rows, neap_container *container, neap_task *owner,
                        const neap_record *record, const char *problem)
{
    neap_call_args call = {.kind = NEAP_CALL_DECODE, .task = owner, .records = &record, .record_count = 1};
    neap_raised *raised = &container->raised;
    neap_error_set(&raised->error, "%s", problem);
    raised->traceback.message[0] = '\0';

    if (neap_policy_holds(container)) {
        hold_readers(container, owner, &call);
        return false;
    }
    bool lettered = container->job->on_error == NEAP_POLICY_DEAD_LETTER;
    if (lettered && rows->bytes > KEPT_BYTES) {
        neap_error_set(&raised->error,
                       "%s. %zu such records wait to become dead letters, and there is no room for more: "
                       "mend the topic, or set task.on.error to skip",
                       problem, rows->count);
    } else if (!neap_policy_moves_on(container)) {
        neap_error_set(&raised->error, "%s. To go on without it, set task.on.error to skip or dead_letter",
                       problem);
    } else {
        if (lettered)
            keep(rows, *record, problem);
        neap_policy_report(container, &call);
        return true;
    }
    neap_policy_halt(container, &call);
    return false;
}

void neap_bad_rows_send(neap_bad_rows *rows, neap_task *task)
{
    neap_container *container = task->container;
    if (!rows->unsent || container->interrupted || (rows->first != rows->unsent && rows->sender != task) ||
        container->job->dead_letter_output < 0)
        return;
    rows->sender = task;
    for (int sent = 0; rows->unsent && sent < TURN_LETTERS && !container->interrupted; sent++) {
        bad_row *row = rows->unsent;
        neap_dead_letter letter = {.record = &row->record,
                                   .lacks_value = row->lacks_value,
                                   .partition = row->record.partition,
                                   .stage = "table",
                                   .message = row->problem};
        neap_error error;
        if (!neap_dead_letter_stage(task, &letter, &error)) {
            neap_container_fail(container, "table '%s': a dead letter cannot be sent: %s",
                                container->job->sources[row->record.source].id, error.message);
            return;
        }
        neap_effects_accept_sends(task);
        row->sequence = task->sequence;
        rows->unsent = row->next;
    }
    container->interrupted = true;
}

void neap_bad_rows_note_commit(neap_bad_rows *rows, const neap_task *task, int64_t sequence)
{
    while (rows->sender == task && rows->first != rows->unsent && rows->first->sequence < sequence)
        drop_first(rows);
}

void neap_bad_rows_note_closed(neap_bad_rows *rows, const neap_task *task)
{
    if (rows->sender != task)
        return;
    rows->sender = NULL;
    rows->unsent = rows->first;
}

void neap_bad_rows_free(neap_bad_rows *rows)
{
    while (rows->first)
        drop_first(rows);
}
