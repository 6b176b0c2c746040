#include "call_text.h"

#include <inttypes.h>

#include "task.h"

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
    [NEAP_CALL_TIME] = "decode",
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

static bool is_for_table(const neap_call *call)
{
    return call->args.record_count && call->args.records[0]->source >= call->set->env->job->input_count;
}

const char *neap_call_label(const neap_call *call)
{
    if (is_for_table(call))
        return "table";
    return call_names[call->args.record_count && call->raised.decoding ? NEAP_CALL_DECODE : call->args.kind];
}

static void describe_record(neap_buffer *text, const neap_job *job, const neap_call *call)
{
    const neap_record *record = call->args.records[0];
    const neap_stream *input = &job->sources[record->source];
    if (call->args.record_count > 1)
        neap_buffer_printf(text, " for a batch of %zu that starts", call->args.record_count);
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

neap_buffer neap_call_describe_place(const neap_call *call, const char *verb)
{
    neap_buffer text = {0};
    if (call->args.task)
        neap_buffer_printf(&text, "%s: ", call->args.task->name);
    neap_buffer_printf(&text, "%s%s %s", is_for_table(call) ? "loading a " : "", neap_call_label(call), verb);
    if (call->args.record_count)
        describe_record(&text, call->set->env->job, call);
    if (call->args.key.data) {
        neap_buffer_printf(&text, " for key ");
        append_private_preview(&text, call->args.key);
    }
    return text;
}

neap_buffer neap_call_describe(const neap_call *call, const char *verb)
{
    neap_buffer text = neap_call_describe_place(call, verb);
    if (call->raised.error.message[0])
        neap_buffer_printf(&text, ": %s", call->raised.error.message);
    return text;
}

neap_buffer neap_call_describe_failure(const neap_call *call)
{
    neap_buffer text = neap_call_describe(call, "failed");
    if (call->raised.traceback.message[0])
        neap_buffer_printf(&text, "\n%s", call->raised.traceback.message);
    return text;
}

/* Bytes that a person cannot read are decoded, if they can be. */
static void show_part(neap_buffer *text, const neap_env *env, const neap_record *record, bool is_key)
{
    neap_bytes part = is_key ? record->key : record->value;
    if (!part.data)
        return;
    const neap_serde *serde = neap_stream_serde(&env->job->sources[record->source], is_key);
    neap_buffer decoded = {0};
    neap_error ignored;
    if (serde->form != NEAP_FORM_TEXT && serde->form != NEAP_FORM_JSON && !serde->is_module &&
        env->host->methods->transcode(env->host, record, is_key, NEAP_FORM_TEXT, &decoded, &ignored))
        part = neap_buffer_bytes(&decoded);
    neap_buffer_printf(text, "\n%s: ", is_key ? "key" : "value");
    append_private_preview(text, part);
    neap_buffer_free(&decoded);
}

void neap_call_show_message(const neap_call *call, neap_buffer *text)
{
    if (call->args.record_count == 0)
        return;
    show_part(text, call->set->env, call->args.records[0], true);
    show_part(text, call->set->env, call->args.records[0], false);
}
