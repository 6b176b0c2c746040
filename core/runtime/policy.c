#include "policy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "effects.h"

#define PROMPT_RETRIES 1000
#define LETTER_MESSAGE_BYTES 1000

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

static const char *stage_of(const neap_container *container, const neap_call *call)
{
    return call_names[call->record_count && container->raised.decoding ? NEAP_CALL_DECODE : call->kind];
}

static void describe_record(neap_buffer *text, const neap_job *job, const neap_call *call)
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

static neap_buffer describe(const neap_container *container, const neap_call *call, const char *verb)
{
    neap_buffer text = {0};
    if (call->task)
        neap_buffer_printf(&text, "%s: ", call->task->name);
    neap_buffer_printf(&text, "%s %s", stage_of(container, call), verb);
    if (call->record_count)
        describe_record(&text, container->job, call);
    if (call->key.data) {
        neap_buffer_printf(&text, " for key ");
        neap_text_preview(&text, call->key);
    }
    if (container->raised.error.message[0])
        neap_buffer_printf(&text, ": %s", container->raised.error.message);
    return text;
}

static neap_buffer describe_with_traceback(const neap_container *container, const neap_call *call)
{
    neap_buffer text = describe(container, call, "failed");
    if (container->raised.traceback.message[0])
        neap_buffer_printf(&text, "\n%s", container->raised.traceback.message);
    return text;
}

char *neap_policy_describe(const neap_container *container, const neap_call *call)
{
    return describe_with_traceback(container, call).data;
}

static void count_error(neap_container *container, const neap_call *call)
{
    neap_count(container, "neap_errors_total", "stage", stage_of(container, call));
}

void neap_policy_retry(neap_container *container, const neap_call *call)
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
    neap_text_preview(text, part);
}

static void halt(neap_container *container, const neap_call *call, bool hold)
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

void neap_policy_halt(neap_container *container, const neap_call *call)
{
    halt(container, call, is_on_probation(container));
}

void neap_policy_hold(neap_container *container, const neap_call *call)
{
    halt(container, call, true);
}

void neap_policy_note_stop_error(neap_container *container, const neap_call *call, bool tolerated)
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

bool neap_policy_moves_on(const neap_container *container)
{
    return container->job->on_error == NEAP_POLICY_SKIP ||
           container->job->on_error == NEAP_POLICY_DEAD_LETTER;
}

static void add_header(neap_buffer *headers, const char *name, const char *value)
{
    neap_pairs_append(headers, neap_bytes_of(name), neap_bytes_of(value));
}

static void add_number_header(neap_buffer *headers, const char *name, int64_t number)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRId64, number);
    add_header(headers, name, digits);
}

static neap_buffer letter_headers(const neap_container *container, const neap_call *call)
{
    neap_buffer headers = {0};
    const neap_record *record = call->record_count ? call->records[0] : NULL;
    if (record) {
        neap_buffer_append(&headers, record->headers.data, record->headers.size);
        add_header(&headers, "__neap.errors.topic", container->job->sources[record->source].topic);
    }
    add_number_header(&headers, "__neap.errors.partition", call->task->partition);
    if (record)
        add_number_header(&headers, "__neap.errors.offset", record->offset);
    add_header(&headers, "__neap.errors.stage", stage_of(container, call));

    neap_buffer masked = {0};
    neap_buffer message = {0};
    neap_log_mask(&masked, neap_bytes_of(container->raised.error.message));
    masked.size = masked.size < LETTER_MESSAGE_BYTES ? masked.size : LETTER_MESSAGE_BYTES;
    neap_text_repair(&message, neap_buffer_bytes(&masked));
    neap_pairs_append(&headers, neap_bytes_of("__neap.errors.message"), neap_buffer_bytes(&message));
    neap_buffer_free(&masked);
    neap_buffer_free(&message);
    return headers;
}

bool neap_policy_stage_letter(const neap_call *call)
{
    neap_container *container = call->task->container;
    if (container->job->on_error != NEAP_POLICY_DEAD_LETTER)
        return true;

    neap_record letter = {.key = call->key, .timestamp_ms = NEAP_DEFAULT_TIMESTAMP};
    if (call->record_count)
        letter = *call->records[0];
    neap_buffer headers = letter_headers(container, call);
    letter.headers = neap_buffer_bytes(&headers);
    letter.partition = NEAP_ANY_PARTITION;

    neap_error error;
    bool staged =
        neap_task_send(call->task, container->job->dead_letter_output, NULL, &letter, &error) == NEAP_OK;
    neap_buffer_free(&headers);
    if (!staged) {
        char *cause = neap_policy_describe(container, call);
        neap_container_fail(container, "%s\nIts dead letter cannot be sent: %s", cause, error.message);
        free(cause);
    }
    return staged;
}

void neap_policy_report(const neap_call *call)
{
    neap_container *container = call->task->container;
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

bool neap_policy_apply(const neap_call *call, neap_outcome outcome)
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
    neap_policy_report(call);
    return true;
}
