#include "prometheus.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "neap/text.h"
#include "process_metrics.h"
#include "prometheus_names.h"

#define DUPLICATE_LABEL "duplicate"
#define NUMBER_ROOM 32

typedef struct {
    neap_buffer *out;
    neap_name_set metric_names;
    char bounds[NEAP_HISTOGRAM_BUCKETS][NUMBER_ROOM];

    /* Of the family in hand. */
    const char *name;
    neap_name_set label_names, label_sets;
    neap_buffer labels; /* Of the metric in hand, without braces. */
} writer;

static const char *format_number(char room[NUMBER_ROOM], double number)
{
    if (!isfinite(number))
        return isnan(number) ? "NaN" : number > 0 ? "+Inf" : "-Inf";
    (void)snprintf(room, NUMBER_ROOM, "%.15g", number);
    if (strtod(room, NULL) != number)
        (void)snprintf(room, NUMBER_ROOM, "%.17g", number);
    return room;
}

static void append_escaped(neap_buffer *out, neap_bytes text, bool quoted)
{
    for (size_t at = 0; at < text.size;) {
        unsigned char byte = (unsigned char)text.data[at];
        size_t width = neap_utf8_width(text.data + at, text.size - at);
        if (byte == '\n')
            neap_buffer_printf(out, "\\n");
        else if (byte == '\\' || (byte == '"' && quoted))
            neap_buffer_printf(out, "\\%c", byte);
        else if (width == 0 || (byte < ' ' && byte != '\t'))
            neap_buffer_printf(out, "\\\\x%02X", byte);
        else
            neap_buffer_append(out, text.data + at, width);
        at += width ? width : 1;
    }
}

static void begin_family(writer *self, const neap_metric *first)
{
    static const char *const types[] = {"counter", "gauge", "histogram"};
    static const char *const reserved_labels[] = {"le", "quantile", DUPLICATE_LABEL};
    neap_name_set_clear(&self->label_names);
    neap_name_set_clear(&self->label_sets);
    for (size_t i = 0; i < NEAP_COUNT(reserved_labels); i++)
        neap_name_set_take(&self->label_names, neap_bytes_of(reserved_labels[i]));

    self->name = neap_name_set_for_metric(&self->metric_names, first);
    neap_buffer_printf(self->out, "# HELP %s %s", self->name, first->help ? "" : "Set by a script, as '");
    append_escaped(self->out, first->help ? neap_bytes_of(first->help) : first->name, false);
    neap_buffer_printf(self->out, "%s\n# TYPE %s %s\n", first->help ? "" : "'.", self->name,
                       types[first->kind]);
}

static void render_labels(writer *self, const neap_metric *metric)
{
    neap_buffer *labels = &self->labels;
    labels->size = 0;
    for (size_t i = 0; i < metric->label_count; i++) {
        if (metric->labels[i].value.size == 0)
            continue; /* To Prometheus, an empty label is no label. */
        neap_buffer_printf(labels, "%s%s=\"", labels->size ? "," : "",
                           neap_name_set_for_label(&self->label_names, metric->labels[i].name));
        append_escaped(labels, metric->labels[i].value, true);
        neap_buffer_append_byte(labels, '"');
    }
    /* That, and escaping, can make two series look alike, and Prometheus would drop one. */
    size_t alike = neap_name_set_take(&self->label_sets, neap_buffer_bytes(labels));
    if (alike > 1)
        neap_buffer_printf(labels, "%s" DUPLICATE_LABEL "=\"%zu\"", labels->size ? "," : "", alike);
}

static void write_sample(writer *self, const char *suffix, const char *bound, double value)
{
    neap_bytes labels = neap_buffer_bytes(&self->labels);
    bool braced = labels.size || bound;
    neap_buffer_printf(self->out, "%s%s%s%.*s", self->name, suffix, braced ? "{" : "", (int)labels.size,
                       labels.data);
    if (bound)
        neap_buffer_printf(self->out, "%sle=\"%s\"", labels.size ? "," : "", bound);
    char room[NUMBER_ROOM];
    neap_buffer_printf(self->out, "%s %s\n", braced ? "}" : "", format_number(room, value));
}

static void write_histogram(writer *self, const neap_metric *metric)
{
    uint64_t so_far = 0;
    for (size_t i = 0; i < NEAP_HISTOGRAM_BUCKETS; i++) {
        so_far += atomic_load(&metric->buckets[i]);
        write_sample(self, "_bucket", self->bounds[i], (double)so_far);
    }
    double count = (double)atomic_load(&metric->count); /* Read last, so that it is the greatest. */
    write_sample(self, "_bucket", "+Inf", count);
    write_sample(self, "_sum", NULL, neap_metric_value(metric));
    write_sample(self, "_count", NULL, count);
}

static void write_metrics(writer *self, const neap_metric *const *metrics, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || metrics[i]->name.data != metrics[i - 1]->name.data) /* A family shares its name. */
            begin_family(self, metrics[i]);
        render_labels(self, metrics[i]);
        if (metrics[i]->kind == NEAP_HISTOGRAM)
            write_histogram(self, metrics[i]);
        else
            write_sample(self, "", NULL, neap_metric_value(metrics[i]));
    }
}

static void collect(void *list, const neap_metric *metric)
{
    neap_buffer_append(list, &metric, sizeof metric);
}

void neap_prometheus_write(neap_buffer *out, neap_metrics *metrics)
{
    /* A script may have chosen a locale with decimal commas. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), previous = uselocale(plain);
    writer self = {.out = out};
    for (size_t i = 0; i < NEAP_HISTOGRAM_BUCKETS; i++)
        format_number(self.bounds[i], neap_histogram_bounds[i]);

    /* The run loop may be waiting for the registry's lock, so only addresses are taken under it. */
    neap_metrics *process = neap_process_metrics();
    neap_buffer list = {0};
    neap_metrics_each(process, collect, &list);
    neap_metrics_each(metrics, collect, &list);
    write_metrics(&self, (const neap_metric *const *)list.data, list.size / sizeof(neap_metric *));

    neap_buffer_free(&list);
    neap_metrics_destroy(process);
    neap_buffer_free(&self.labels);
    neap_name_set_clear(&self.label_sets);
    neap_name_set_clear(&self.label_names);
    neap_name_set_clear(&self.metric_names);
    uselocale(previous);
    if (plain)
        freelocale(plain);
}
