/* A container's metrics. The run loop's thread creates and changes them; any thread may read them.
 * A metric lives as long as its registry, so it carries over reloads and rebalances. */
#ifndef NEAP_METRICS_H
#define NEAP_METRICS_H

#include <math.h>
#include <stdatomic.h>

#include "neap/bytes.h"
#include "neap/error.h"

#define NEAP_METRICS_LIMIT 100000
#define NEAP_METRIC_LABELS_LIMIT 16
#define NEAP_HISTOGRAM_BUCKETS 27
#define NEAP_METRIC_UNKNOWN NAN /* One of Neap's own gauges is not shown while it has this value. */

typedef enum { NEAP_COUNTER, NEAP_GAUGE, NEAP_HISTOGRAM } neap_metric_kind;

typedef struct {
    neap_bytes name, value;
} neap_label;

typedef struct {
    neap_metric_kind kind;
    _Atomic double value;      /* A histogram's is the sum of its observations. */
    _Atomic uint64_t count;    /* Histograms only, like `buckets`. */
    _Atomic uint64_t *buckets; /* Observations up to each bound and over the one before. */
    neap_bytes name;
    const neap_label *labels; /* Sorted by name. */
    size_t label_count;
    const char *help; /* NULL for users' metrics. */
} neap_metric;

typedef struct neap_metrics neap_metrics;

neap_metrics *neap_metrics_create(void);
void neap_metrics_destroy(neap_metrics *metrics);

/* Finds or makes a script's metric; the order of labels does not matter. NULL if the name is empty, is Neap's
 * own or belongs to another kind, if a label is repeated, or past a limit. */
neap_metric *neap_metrics_get(neap_metrics *metrics, neap_metric_kind kind, neap_bytes name,
                              const neap_label *labels, size_t label_count, neap_error *error);
/* Finds or makes one of Neap's own. The labels are names and values in turn, then NULL. The first of a
 * name gives the help for all. */
__attribute__((sentinel)) neap_metric *neap_metrics_builtin(neap_metrics *metrics, neap_metric_kind kind,
                                                            const char *name, const char *help, ...);

/* Those of a graph's operator. Each is the sum over the container's tasks. */
typedef struct {
    neap_metric *in, *out;
    neap_metric *entries; /* NEAP_METRIC_UNKNOWN while no task has a number for it. */
} neap_operator_metrics;

neap_operator_metrics neap_metrics_of_operator(neap_metrics *metrics, const char *name);

/* Visits every metric, those of one name together. The visitor must not create any. */
void neap_metrics_each(neap_metrics *metrics, void (*visit)(void *argument, const neap_metric *metric),
                       void *argument);

extern const double neap_histogram_bounds[NEAP_HISTOGRAM_BUCKETS];
void neap_metric_observe_many(neap_metric *metric, double observation, uint64_t times);

static inline void neap_metric_observe(neap_metric *metric, double observation)
{
    neap_metric_observe_many(metric, observation, 1);
}

static inline double neap_metric_value(const neap_metric *metric)
{
    return atomic_load_explicit(&metric->value, memory_order_relaxed);
}

static inline void neap_metric_set(neap_metric *metric, double value)
{
    atomic_store_explicit(&metric->value, value, memory_order_relaxed);
}

static inline void neap_metric_add(neap_metric *metric, double amount)
{
    neap_metric_set(metric, neap_metric_value(metric) + amount); /* There is only one writer. */
}

#endif
