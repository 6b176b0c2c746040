#include "policy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "dead_letter.h"
#include "effects.h"

#define PROMPT_RETRIES 1000

static const char *const call_names[] = {
    [NEAP_CALL_CONTAINER_START] = "starting the container context",
    [NEAP_CALL_CONTAINER_STOP] = "stopping the container context",
    [NEAP_CALL_CREATE] = "creating the task context",
    [NEAP_CALL_INIT] = "init",
    [NEAP_CALL_RELOAD] = "on_reload",
    [NEAP_CALL_START] = "starting the task context",
    [NEAP_CALL_PROCESS] = "process",
    [NEAP_CALL_PUT] = "put",
    [NEAP_CALL_DECODE] = "decode",
    [NEAP_CALL_WINDOW] = "window",
    [NEAP_CALL_TIMER] = "on_timer",
    [NEAP_CALL_CALLBACK] = "timer",
    [NEAP_CALL_INPUT_END] = "on_input_end",
    [NEAP_CALL_END_OF_STREAM] = "on_end_of_stream",
    [NEAP_CALL_FLUSH] = "flush",
    [NEAP_CALL_PRE_COMMIT] = "pre_commit",
    [NEAP_CALL_UNLOAD] = "on_unload",
    [NEAP_CALL_STOP] = "stopping the task context",
    [NEAP_CALL_CLOSE] = "close",
    [NEAP_CALL_DISPOSE] = "closing a remote table",
};

static bool is_for_table(const neap_container *container, const neap_call_args *call)
{
    return call->record_count && call->records[0]->source >= container->job->input_count;
}

static const char *stage_of(const neap_container *container, const neap_call_args *call)
{
    if (is_for_table(container, call))
        return "table";
    return call_names[call->record_count && container->raised.decoding ? NEAP_CALL_DECODE : call->kind];
}

static void describe_record(neap_buffer *text, const neap_job *job, const neap_call_args *call)
{
    const neap_record *record = call->records[0];
    const neap_stream *input = &job->sources[record->source];
    if (call->record_count > 1)
        neap_buffer_printf(text, " for a batch of %zu that starts", call->record_count);
    neap_buffer_printf(text, " at stream '%s'", input->id);
    if (strcmp(input->id, input->topic) != 0)
        neap_buffer_printf(text, " (topic '%s')", input->topic);
    neap_buffer_printf(text, ", partition %d, offset %" PRId64, record->partition, record->offset);
}

static void append_private_preview(neap_buffer *text, neap_bytes part)
{
    neap_buffer preview = {0};
    neap_text_preview(&preview, part);
    neap_log_append_private(text, neap_buffer_bytes(&preview));
    neap_buffer_free(&preview);
}

static neap_buffer describe(const neap_container *container, const neap_call_args *call, const char *verb)
{
    neap_buffer text = {0};
    if (call->task)
        neap_buffer_printf(&text, "%s: ", call->task->name);
    neap_buffer_printf(&text, "%s%s %s", is_for_table(container, call) ? "loading a " : "",
                       stage_of(container, call), verb);
    if (call->record_count)
        describe_record(&text, container->job, call);
    if (call->key.data) {
        neap_buffer_printf(&text, " for key ");
        append_private_preview(&text, call->key);
    }
    if (container->raised.error.message[0])
        neap_buffer_printf(&text, ": %s", container->raised.error.message);
    return text;
}

static neap_buffer describe_with_traceback(const neap_container *container, const neap_call_args *call)
{
    neap_buffer text = describe(container, call, "failed");
    if (container->raised.traceback.message[0])
        neap_buffer_printf(&text, "\n%s", container->raised.traceback.message);
    return text;
}

char *neap_policy_describe(const neap_container *container, const neap_call_args *call)
{
    return describe_with_traceback(container, call).data;
}

static void count_error(neap_container *container, const neap_call_args *call)
{
    neap_count(container, "neap_errors_total", "stage", stage_of(container, call));
}

void neap_policy_retry(neap_container *container, const neap_call_args *call)
{
    neap_wake_at_once(container);
    if (call->kind == NEAP_CALL_FLUSH || call->kind == NEAP_CALL_PRE_COMMIT)
        call->task->flush_retries = true;
    int64_t delay_ms = container->raised.retry_ms;
    /* A retry with no delay comes at once, but a run of them must not spin. */
    if (delay_ms <= 0 && call->task && call->task->prompt_retries < PROMPT_RETRIES) {
        call->task->prompt_retries++;
        call->task->retried = call->kind;
        return;
    }
    delay_ms = delay_ms > 0 ? delay_ms : 1;
    int64_t at_ms = neap_time_after(neap_clock_monotonic_ms(container->clock), delay_ms);
    *(call->task ? &call->task->retry_at_ms : &container->retry_at_ms) = at_ms;

    neap_count(container, "neap_retries_total", NULL, NULL);
    neap_buffer text = describe(container, call, "asked for a retry");
    neap_log_limited(&container->retry_log, container->now_ms, NEAP_LOG_WARN,
                     "%s; trying again in %" PRId64 " ms", text.data, delay_ms);
    neap_buffer_free(&text);
}

bool neap_policy_wait_is_over(neap_container *container, int64_t *retry_at_ms)
{
    if (*retry_at_ms && !neap_is_due(container, *retry_at_ms))
        return false;
    *retry_at_ms = 0;
    return true;
}

bool neap_policy_waits_to_flush(neap_task *task)
{
    task->flush_retries =
        task->flush_retries && !neap_policy_wait_is_over(task->container, &task->retry_at_ms);
    return task->flush_retries;
}

static void show_part(neap_buffer *text, const char *name, neap_bytes part)
{
    if (!part.data)
        return;
    neap_buffer_printf(text, "\n%s: ", name);
    append_private_preview(text, part);
}

static void halt(neap_container *container, const neap_call_args *call, bool hold)
{
    count_error(container, call);
    neap_buffer text = describe_with_traceback(container, call);
    if (!hold) {
        neap_container_fail(container, "%s", text.data);
        neap_buffer_free(&text);
        return;
    }
    if (call->record_count) {
        show_part(&text, "key", call->records[0]->key);
        show_part(&text, "value", call->records[0]->value);
    }
    neap_log(NEAP_LOG_ERROR,
             "%s\n%s is held here. Fix the script and reload (save it under --watch, or send SIGHUP), "
             "and it will go on from this point.%s",
             text.data, call->task ? call->task->name : "The job",
             call->record_count ? " If the record is at fault, set task.on.error to skip or dead_letter."
                                : "");
    char **held = call->task ? &call->task->held : &container->held;
    free(*held);
    *held = text.data;
    neap_wake_at_once(container);
}

static bool is_on_probation(const neap_container *container)
{
    return !container->stopping && neap_clock_monotonic_ms(container->clock) < container->probation_until_ms;
}

void neap_policy_halt(neap_container *container, const neap_call_args *call)
{
    halt(container, call, is_on_probation(container));
}

void neap_policy_hold(neap_container *container, const neap_call_args *call)
{
    halt(container, call, true);
}

void neap_policy_note_stop_error(neap_container *container, const neap_call_args *call, bool tolerated)
{
    bool on_probation = is_on_probation(container);
    /* A task that stays would otherwise start again, only to meet the same error. */
    bool stays = call->task && !call->task->leaving && !call->task->held;
    if (!tolerated && (!on_probation || stays)) {
        halt(container, call, on_probation);
        return;
    }
    count_error(container, call);
    neap_buffer text = describe_with_traceback(container, call);
    neap_log_text(NEAP_LOG_WARN, neap_buffer_bytes(&text));
    neap_buffer_free(&text);
}

bool neap_policy_holds(const neap_container *container)
{
    return container->job->on_error == NEAP_POLICY_HOLD ||
           (container->job->on_error == NEAP_POLICY_FAIL && is_on_probation(container));
}

bool neap_policy_moves_on(const neap_container *container)
{
    return container->job->on_error == NEAP_POLICY_SKIP ||
           container->job->on_error == NEAP_POLICY_DEAD_LETTER;
}

bool neap_policy_stage_letter(const neap_call_args *call)
{
    neap_container *container = call->task->container;
    if (container->job->on_error != NEAP_POLICY_DEAD_LETTER)
        return true;

    neap_dead_letter letter = {.record = call->record_count ? call->records[0] : NULL,
                               .key = call->key,
                               .partition = call->task->partition,
                               .stage = stage_of(container, call),
                               .message = container->raised.error.message};
    neap_error error;
    bool staged = neap_dead_letter_stage(call->task, &letter, &error);
    if (!staged) {
        char *cause = neap_policy_describe(container, call);
        neap_container_fail(container, "%s\nIts dead letter cannot be sent: %s", cause, error.message);
        free(cause);
    }
    return staged;
}

void neap_policy_report(neap_container *container, const neap_call_args *call)
{
    bool lettered = container->job->on_error == NEAP_POLICY_DEAD_LETTER;
    count_error(container, call);
    if (lettered)
        neap_count(container, "neap_dead_letters_total", NULL, NULL);
    else
        neap_count(container, "neap_skipped_total", NULL, NULL);

    neap_buffer text = describe(container, call, "failed");
    neap_log_limited(&container->error_log, container->now_ms, NEAP_LOG_WARN, "%s; %s", text.data,
                     lettered ? "sent as a dead letter" : "skipped");
    neap_buffer_free(&text);
}

bool neap_policy_apply(const neap_call_args *call, neap_outcome outcome)
{
    neap_task *task = call->task;
    neap_container *container = task->container;
    container->interrupted = true;
    if (neap_task_has_fault(task))
        return false; /* No fault of the message: the task restarts, or the job fails. */
    if (outcome == NEAP_RETRY) {
        neap_policy_retry(container, call);
        return false;
    }
    /* Other tasks may wait for what on_input_end sends, so skipping it would hang the job. */
    if (!neap_policy_moves_on(container) || call->kind == NEAP_CALL_INPUT_END) {
        halt(container, call, container->job->on_error == NEAP_POLICY_HOLD || is_on_probation(container));
        return false;
    }

    neap_error error;
    if (!neap_policy_stage_letter(call) ||
        (call->key.data && !neap_task_unschedule(task, call->key, &error))) {
        neap_effects_undo(task);
        return false;
    }
    neap_effects_accept(task);
    neap_policy_report(container, call);
    return true;
}

void neap_policy_call(const neap_call_args *call)
{
    neap_task *task = call->task;
    neap_error error;
    if (call->key.data && !neap_task_unschedule(task, call->key, &error)) { /* Undone with the call. */
        neap_effects_undo(task);
        task->container->interrupted = true;
    } else if (neap_policy_judge(call, neap_effects_call(call))) {
        call->conclude(call);
    }
}
