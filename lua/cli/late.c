#include "late.h"

#include "command.h"

typedef struct {
    long long late, kept; /* All of them, and those that NEAP_LATE_OUTPUT has. */
} counts;

static void add_to_counts(void *argument, const neap_metric *metric)
{
    counts *sums = argument;
    if (neap_bytes_equal(metric->name, neap_bytes_of("neap_streams_late_messages_total")))
        sums->late += (long long)neap_metric_value(metric);
    else if (neap_bytes_equal(metric->name, neap_bytes_of("neap_messages_out_total")) &&
             metric->label_count == 1 &&
             neap_bytes_equal(metric->labels[0].value, neap_bytes_of(NEAP_LATE_OUTPUT)))
        sums->kept += (long long)neap_metric_value(metric);
}

static void append_place(neap_buffer *text, const neap_job *job, const neap_options *options)
{
    size_t start = text->size;
    for (const neap_stream *output = job->outputs; output < job->outputs + job->output_count; output++)
        if (options->brokers && output->takes_late)
            neap_buffer_printf(text, "the topic '%s'", output->topic);
    for (size_t i = 0; i < options->files.output_count; i++) {
        const neap_file_binding *binding = &options->files.outputs[i];
        if (strcmp(binding->id, NEAP_LATE_OUTPUT) == 0)
            neap_buffer_printf(text, "%s%s", text->size > start ? " and " : "",
                               strcmp(binding->path, "-") == 0 ? "standard output" : binding->path);
    }
    if (text->size == start)
        neap_buffer_printf(text, "the log (--output " NEAP_LATE_OUTPUT "=PATH names a file)");
}

void neap_report_late(neap_container *container, const neap_options *options, bool on_terminal)
{
    counts sums = {0};
    neap_metrics_each(neap_container_metrics(container), add_to_counts, &sums);
    if (sums.late == 0)
        return;
    neap_buffer text = {0};
    neap_buffer_printf(&text, "%lld late message%s", sums.late, sums.late == 1 ? "" : "s");
    if (sums.kept > 0) {
        if (sums.kept < sums.late)
            neap_buffer_printf(&text, ": %lld", sums.kept);
        neap_buffer_printf(&text, " went to ");
        append_place(&text, neap_container_job(container), options);
    }
    if (sums.kept < sums.late)
        neap_buffer_printf(&text, "%s went where the option `late` says, or missed only some windows",
                           sums.kept > 0 ? "; the rest" : "");
    if (on_terminal)
        neap_say("%s.", text.data);
    else
        neap_log(NEAP_LOG_WARN, "%s", text.data);
    neap_buffer_free(&text);
}
