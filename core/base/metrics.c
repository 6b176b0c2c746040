#include "neap/metrics.h"

#include <pthread.h>
#include <stdlib.h>
#include <uthash.h>

#define OWN_PREFIX "neap_"
#define STREAMS_PREFIX "neap_streams_" /* The streams API is a script like any other. */
#define TEXT_LIMIT 4096

/* Wide enough for seconds, milliseconds and bytes alike. */
const double neap_histogram_bounds[NEAP_HISTOGRAM_BUCKETS] = {
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25, 0.5, 1,   2.5, 5,  10,
    25,     50,    100,    250,   500,  1000,  2500, 5000, 1e4,  1e5, 1e6, 1e7, 1e8};

typedef struct {
    UT_hash_handle hh;
    neap_metric metric;
    neap_buffer identity; /* The sorted labels, packed: its key in the family, and the labels' storage. */
    neap_label labels[];
} series;

/* All the metrics of one name. */
typedef struct {
    UT_hash_handle hh;
    neap_metric_kind kind;
    const char *help;
    series *members;
    char name[];
} family;

struct neap_metrics {
    pthread_mutex_t lock; /* Held to add, and by readers. The only writer may look things up without it. */
    family *families;
    size_t count;
};

static const char *const kind_names[] = {"counter", "gauge", "histogram"};

neap_metrics *neap_metrics_create(void)
{
    neap_metrics *metrics = neap_alloc(1, sizeof *metrics);
    pthread_mutex_init(&metrics->lock, NULL);
    return metrics;
}

void neap_metrics_destroy(neap_metrics *metrics)
{
    family *named = metrics->families;
    HASH_CLEAR(hh, metrics->families);
    for (family *next_family; named; named = next_family) {
        series *member = named->members;
        HASH_CLEAR(hh, named->members);
        for (series *next; member; member = next) {
            next = member->hh.next;
            neap_buffer_free(&member->identity);
            free((void *)member->metric.buckets);
            free(member);
        }
        next_family = named->hh.next;
        free(named);
    }
    pthread_mutex_destroy(&metrics->lock);
    free(metrics);
}

static int compare_labels(const void *a, const void *b)
{
    return neap_bytes_compare(((const neap_label *)a)->name, ((const neap_label *)b)->name);
}

static family *find_family(const neap_metrics *metrics, neap_bytes name)
{
    family *named;
    HASH_FIND(hh, metrics->families, name.data, name.size, named);
    return named;
}

/* Takes over `identity`. */
static series *add_series(neap_metrics *metrics, const neap_metric *wanted, neap_buffer identity)
{
    series *added = neap_alloc(1, sizeof *added + wanted->label_count * sizeof added->labels[0]);
    added->identity = identity;
    neap_bytes packed = neap_buffer_bytes(&identity);
    for (size_t i = 0; i < wanted->label_count; i++)
        neap_pairs_next(&packed, &added->labels[i].name, &added->labels[i].value);

    pthread_mutex_lock(&metrics->lock);
    family *named = find_family(metrics, wanted->name);
    if (!named) {
        named = neap_alloc(1, sizeof *named + wanted->name.size + 1);
        named->kind = wanted->kind;
        named->help = wanted->help;
        memcpy(named->name, wanted->name.data, wanted->name.size);
        HASH_ADD_KEYPTR(hh, metrics->families, named->name, wanted->name.size, named);
    }
    added->metric = (neap_metric){.kind = wanted->kind,
                                  .name = {named->name, wanted->name.size},
                                  .labels = added->labels,
                                  .label_count = wanted->label_count,
                                  .help = named->help};
    if (wanted->kind == NEAP_HISTOGRAM)
        added->metric.buckets = neap_alloc(NEAP_HISTOGRAM_BUCKETS, sizeof *added->metric.buckets);
    HASH_ADD_KEYPTR(hh, named->members, neap_buffer_bytes(&added->identity).data, identity.size, added);
    metrics->count++;
    pthread_mutex_unlock(&metrics->lock);
    return added;
}

/* `wanted` has sorted labels. NULL if it is new and `may_add` is false. */
static neap_metric *find_or_add(neap_metrics *metrics, const neap_metric *wanted, bool may_add)
{
    neap_buffer identity = {0};
    for (size_t i = 0; i < wanted->label_count; i++)
        neap_pairs_append(&identity, wanted->labels[i].name, wanted->labels[i].value);

    const family *named = find_family(metrics, wanted->name);
    series *found = NULL;
    if (named)
        HASH_FIND(hh, named->members, neap_buffer_bytes(&identity).data, identity.size, found);
    if (!found && may_add)
        return &add_series(metrics, wanted, identity)->metric;
    neap_buffer_free(&identity);
    return found ? &found->metric : NULL;
}

static bool check_wanted(const neap_metrics *metrics, const neap_metric *wanted, neap_error *error)
{
    neap_bytes name = wanted->name;
    size_t text_size = name.size;
    for (size_t i = 0; i < wanted->label_count; i++) {
        const neap_label *label = &wanted->labels[i];
        text_size += label->name.size + label->value.size;
        if (i > 0 && compare_labels(label - 1, label) == 0)
            return neap_fail(error, "the label '%.*s' is given twice", (int)label->name.size,
                             label->name.data);
    }
    if (name.size == 0)
        return neap_fail(error, "a metric needs a name");
    if (text_size > TEXT_LIMIT)
        return neap_fail(error, "a metric's name and labels may take %d bytes, not %zu", TEXT_LIMIT,
                         text_size);
    if (neap_bytes_start_with(name, OWN_PREFIX) && !neap_bytes_start_with(name, STREAMS_PREFIX))
        return neap_fail(error, "metric names that start with '" OWN_PREFIX "' are Neap's own");

    const family *named = find_family(metrics, name);
    if (named && named->kind != wanted->kind)
        return neap_fail(error, "the metric '%s' is already a %s", named->name, kind_names[named->kind]);
    return true;
}

neap_metric *neap_metrics_get(neap_metrics *metrics, neap_metric_kind kind, neap_bytes name,
                              const neap_label *labels, size_t label_count, neap_error *error)
{
    neap_label sorted[NEAP_METRIC_LABELS_LIMIT];
    if (label_count > NEAP_COUNT(sorted)) {
        neap_error_set(error, "a metric may have %d labels, not %zu", NEAP_METRIC_LABELS_LIMIT, label_count);
        return NULL;
    }
    for (size_t i = 0; i < label_count; i++)
        sorted[i] = labels[i];
    qsort(sorted, label_count, sizeof sorted[0], compare_labels);

    neap_metric wanted = {.kind = kind, .name = name, .labels = sorted, .label_count = label_count};
    if (!check_wanted(metrics, &wanted, error))
        return NULL;
    neap_metric *metric = find_or_add(metrics, &wanted, metrics->count < NEAP_METRICS_LIMIT);
    if (!metric)
        neap_error_set(error, "a container may have %d metrics; use labels with fewer values",
                       NEAP_METRICS_LIMIT);
    return metric;
}

neap_metric *neap_metrics_builtin(neap_metrics *metrics, neap_metric_kind kind, const char *name,
                                  const char *help, ...)
{
    neap_label labels[NEAP_METRIC_LABELS_LIMIT];
    neap_metric wanted = {.kind = kind, .name = neap_bytes_of(name), .labels = labels, .help = help};
    va_list arguments;
    va_start(arguments, help);
    for (const char *label; (label = va_arg(arguments, const char *));)
        labels[wanted.label_count++] =
            (neap_label){neap_bytes_of(label), neap_bytes_of(va_arg(arguments, const char *))};
    va_end(arguments);
    qsort(labels, wanted.label_count, sizeof labels[0], compare_labels);
    return find_or_add(metrics, &wanted, true);
}

neap_operator_metrics neap_metrics_of_operator(neap_metrics *metrics, const char *name)
{
    neap_operator_metrics found = {
        .in = neap_metrics_builtin(metrics, NEAP_COUNTER, STREAMS_PREFIX "messages_in_total",
                                   "Messages that an operator was given.", "operator", name, NULL),
        .out = neap_metrics_builtin(metrics, NEAP_COUNTER, STREAMS_PREFIX "messages_out_total",
                                    "Messages that an operator passed on.", "operator", name, NULL)};
    size_t count = metrics->count;
    found.entries = neap_metrics_builtin(metrics, NEAP_GAUGE, STREAMS_PREFIX "stored_entries",
                                         "Rows, panes, messages and timers that an operator keeps.",
                                         "operator", name, NULL);
    if (metrics->count > count)
        neap_metric_set(found.entries, NEAP_METRIC_UNKNOWN);
    return found;
}

void neap_metrics_each(neap_metrics *metrics, void (*visit)(void *argument, const neap_metric *metric),
                       void *argument)
{
    pthread_mutex_lock(&metrics->lock);
    for (const family *named = metrics->families; named; named = named->hh.next)
        for (const series *member = named->members; member; member = member->hh.next)
            if (!named->help || !isnan(neap_metric_value(&member->metric)))
                visit(argument, &member->metric);
    pthread_mutex_unlock(&metrics->lock);
}

static void add_count(_Atomic uint64_t *count, uint64_t times)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + times,
                          memory_order_release);
}

void neap_metric_observe_many(neap_metric *metric, double observation, uint64_t times)
{
    neap_metric_add(metric, observation * (double)times);
    /* First, so that a reader never finds more in the buckets than in all. */
    add_count(&metric->count, times);
    for (size_t i = 0; i < NEAP_HISTOGRAM_BUCKETS; i++) {
        if (observation <= neap_histogram_bounds[i]) {
            add_count(&metric->buckets[i], times);
            return;
        }
    }
}
