#include "status_operators.h"

#include "status.h"

typedef struct {
    const neap_job *job;
    json_t *operators;
} listing;

static json_t *value_if_known(const neap_metric *metric)
{
    double value = neap_metric_value(metric);
    return isnan(value) ? json_null() : json_integer((json_int_t)value);
}

static json_t *describe_operator(const neap_env *env, const neap_operator *op)
{
    json_t *parents = json_array();
    for (int i = 0; i < op->parent_count; i++)
        json_array_append_new(parents, json_string(env->job->operators[op->parents[i]].name));
    neap_operator_metrics metrics = neap_metrics_of_operator(env->metrics, op->name);
    return json_pack("{ss ss so so so so sn so}", "name", op->name, "kind", op->kind, "where",
                     neap_status_text(op->where), "parents", parents, "in", value_if_known(metrics.in), "out",
                     value_if_known(metrics.out), "late", "entries", value_if_known(metrics.entries));
}

static bool is_about(const neap_metric *metric, const neap_operator *op)
{
    for (const neap_label *label = metric->labels; label < metric->labels + metric->label_count; label++)
        if (neap_bytes_equal(label->name, neap_bytes_of("operator")))
            return neap_bytes_equal(label->value, neap_bytes_of(op->name));
    return false;
}

/* Each task has a counter of its own for these. */
static void add_late(void *argument, const neap_metric *metric)
{
    const listing *list = argument;
    if (!neap_bytes_equal(metric->name, neap_bytes_of("neap_streams_late_messages_total")))
        return;
    for (int i = 0; i < list->job->operator_count; i++) {
        if (!is_about(metric, &list->job->operators[i]))
            continue;
        json_t *described = json_array_get(list->operators, (size_t)i);
        json_int_t so_far = json_integer_value(json_object_get(described, "late"));
        json_object_set_new(described, "late", json_integer(so_far + (json_int_t)neap_metric_value(metric)));
    }
}

json_t *neap_status_operators(const neap_env *env)
{
    listing list = {env->job, json_array()};
    for (int i = 0; i < env->job->operator_count; i++)
        json_array_append_new(list.operators, describe_operator(env, &env->job->operators[i]));
    if (env->job->operator_count > 0)
        neap_metrics_each(env->metrics, add_late, &list);
    return list.operators;
}
