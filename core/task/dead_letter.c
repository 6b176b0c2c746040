#include "dead_letter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "call_text.h"
#include "send.h"
#include "task.h"

#define MESSAGE_BYTES 1000
#define SHORT_MESSAGE_BYTES 60

/* What a letter leaves out. */
typedef struct {
    bool value, headers, key;
    size_t message_bytes;
} letter_form;

/* From the fullest to the smallest. */
static const letter_form forms[] = {
    {false, false, false, MESSAGE_BYTES}, {true, false, false, MESSAGE_BYTES},
    {true, true, false, MESSAGE_BYTES},   {true, false, true, MESSAGE_BYTES},
    {true, true, true, MESSAGE_BYTES},    {true, true, true, SHORT_MESSAGE_BYTES},
};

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

static void add_message_header(neap_buffer *headers, const char *message, size_t limit)
{
    neap_buffer masked = {0};
    neap_buffer valid = {0};
    char *plain = neap_log_disclose(message, true);
    neap_log_mask(&masked, neap_bytes_of(plain));
    masked.size = masked.size < limit ? masked.size : limit;
    neap_text_repair(&valid, neap_buffer_bytes(&masked));
    neap_pairs_append(headers, neap_bytes_of("__neap.errors.message"), neap_buffer_bytes(&valid));
    free(plain);
    neap_buffer_free(&masked);
    neap_buffer_free(&valid);
}

static void omit(neap_bytes *part, const char *name, neap_buffer *omitted)
{
    if (part->size == 0)
        return;
    *part = NEAP_NIL;
    neap_buffer_printf(omitted, "%s%s", omitted->size ? "," : "", name);
}

static neap_buffer make_headers(const neap_task *task, const neap_dead_letter *letter, neap_bytes original,
                                size_t message_bytes)
{
    const neap_record *record = letter->record;
    neap_buffer headers = {0};
    neap_buffer_append(&headers, original.data, original.size);
    if (record)
        add_header(&headers, "__neap.errors.topic", task->env->job->sources[record->source].topic);
    if (letter->partition >= 0)
        add_number_header(&headers, "__neap.errors.partition", letter->partition);
    if (record)
        add_number_header(&headers, "__neap.errors.offset", record->offset);
    add_header(&headers, "__neap.errors.stage", letter->stage);
    add_message_header(&headers, letter->message, message_bytes);
    return headers;
}

/* No two letters may share it, or compaction would keep only one. */
static char *make_key(const neap_task *task, const neap_dead_letter *letter)
{
    const neap_record *record = letter->record;
    if (record)
        return neap_format("%s-%d@%" PRId64, task->env->job->sources[record->source].topic, record->partition,
                           record->offset);
    char id[NEAP_ID_SIZE];
    neap_text_random_id(id);
    return neap_strdup(id);
}

static bool stage_in_form(neap_task *task, neap_send_buffer *sends, const neap_dead_letter *letter,
                          letter_form form, neap_error *error)
{
    int output = task->env->job->dead_letter_output;
    neap_record sent = {.key = letter->key, .value = letter->value, .timestamp_ms = NEAP_DEFAULT_TIMESTAMP};
    if (letter->record)
        sent = *letter->record;
    sent.partition = NEAP_ANY_PARTITION;

    neap_buffer omitted = {0};
    if (letter->lacks_value)
        neap_buffer_printf(&omitted, "value");
    if (form.value)
        omit(&sent.value, "value", &omitted);
    if (form.headers)
        omit(&sent.headers, "headers", &omitted);
    if (form.key)
        omit(&sent.key, "key", &omitted);
    neap_buffer headers = make_headers(task, letter, sent.headers, form.message_bytes);
    if (omitted.size > 0)
        add_header(&headers, "__neap.errors.omitted", omitted.data);
    sent.headers = neap_buffer_bytes(&headers);

    char *key = NULL;
    if (task->env->outputs[output].destination->needs_key) {
        if (!sent.key.data)
            sent.key = neap_bytes_of(key = make_key(task, letter));
        if (!sent.value.data) /* As a tombstone, the letter would soon be deleted. */
            sent.value = neap_bytes_of("");
    }
    bool staged = neap_send_record(task, sends, output, NULL, &sent, error);
    free(key);
    neap_buffer_free(&omitted);
    neap_buffer_free(&headers);
    return staged;
}

bool neap_dead_letter_stage(neap_task *task, neap_send_buffer *sends, const neap_dead_letter *letter,
                            neap_error *error)
{
    for (size_t i = 0; i < NEAP_COUNT(forms); i++)
        if (stage_in_form(task, sends, letter, forms[i], error))
            return true;
    return false;
}

bool neap_dead_letter_stage_for(neap_send_buffer *sends, const neap_call *call)
{
    neap_dead_letter letter = {.record = call->args.record_count ? call->args.records[0] : NULL,
                               .key = call->args.key,
                               .partition = call->args.task->partition,
                               .stage = neap_call_label(call),
                               .message = call->raised.error.message};
    neap_env *env = call->set->env;
    neap_error error;
    if (env->job->on_error != NEAP_POLICY_DEAD_LETTER ||
        neap_dead_letter_stage(call->args.task, sends, &letter, &error))
        return true;
    neap_buffer cause = neap_call_describe_failure(call);
    neap_env_fail(env, "%s\nIts dead letter cannot be sent: %s", cause.data, error.message);
    neap_buffer_free(&cause);
    return false;
}

bool neap_task_send_dead_letter(neap_task *task, const char *stage, const char *message, neap_bytes key,
                                neap_bytes value, neap_error *error)
{
    neap_dead_letter letter = {
        .key = key, .value = value, .partition = -1, .stage = stage, .message = message};
    return task->env->job->on_error != NEAP_POLICY_DEAD_LETTER ||
           neap_dead_letter_stage(task, &task->calls.running->effects.sends, &letter, error);
}
