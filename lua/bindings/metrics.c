/* Counters, gauges, histograms and their registries. A task's adds the label `task` to each of its metrics.
 */
#include <math.h>

#include "bindings.h"

#define TASK_LABEL "task"

typedef struct {
    neap_handle handle;
    neap_metric *metric;
} metric_handle;

static const neap_handle_type metric_types[NEAP_HISTOGRAM + 1];

static neap_metric *check_metric(lua_State *L, neap_metric_kind kind)
{
    return ((metric_handle *)neap_handle_check(L, &metric_types[kind]))->metric;
}

static double check_number(lua_State *L, int index)
{
    int is_number;
    double number = lua_tonumberx(L, index, &is_number);
    if (is_number)
        return number;
    neap_decimal_to_number(neap_bindings_of(L)->codecs, L, index);
    return luaL_checknumber(L, index);
}

static int push_value(lua_State *L, const neap_metric *metric)
{
    double value = neap_metric_value(metric);
    if (fabs(value) <= 0x1p53 && value == floor(value))
        lua_pushinteger(L, (lua_Integer)value);
    else
        lua_pushnumber(L, value);
    return 1;
}

static int counter_inc(lua_State *L)
{
    neap_metric *counter = check_metric(L, NEAP_COUNTER);
    double amount = luaL_opt(L, check_number, 2, 1);
    luaL_argcheck(L, amount >= 0 && isfinite(amount), 2, "a counter goes up by a finite amount; use a gauge");
    neap_metric_add(counter, amount);
    return 0;
}

static int counter_value(lua_State *L)
{
    return push_value(L, check_metric(L, NEAP_COUNTER));
}

static int gauge_set(lua_State *L)
{
    neap_metric *gauge = check_metric(L, NEAP_GAUGE);
    neap_metric_set(gauge, check_number(L, 2));
    return 0;
}

static int gauge_value(lua_State *L)
{
    return push_value(L, check_metric(L, NEAP_GAUGE));
}

static int histogram_observe(lua_State *L)
{
    neap_metric *histogram = check_metric(L, NEAP_HISTOGRAM);
    double observation = check_number(L, 2);
    luaL_argcheck(L, isfinite(observation), 2, "an observation must be finite");
    neap_metric_observe(histogram, observation);
    return 0;
}

static int histogram_value(lua_State *L)
{
    return push_value(L, check_metric(L, NEAP_HISTOGRAM));
}

static int histogram_count(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)atomic_load(&check_metric(L, NEAP_HISTOGRAM)->count));
    return 1;
}

static const neap_handle_type metric_types[NEAP_HISTOGRAM + 1] = {
    [NEAP_COUNTER] = {.name = "counter",
                      .methods =
                          (const luaL_Reg[]){{"inc", counter_inc}, {"value", counter_value}, {NULL, NULL}}},
    [NEAP_GAUGE] = {.name = "gauge",
                    .methods = (const luaL_Reg[]){{"set", gauge_set}, {"value", gauge_value}, {NULL, NULL}}},
    [NEAP_HISTOGRAM] = {.name = "histogram",
                        .methods = (const luaL_Reg[]){{"observe", histogram_observe},
                                                      {"value", histogram_value},
                                                      {"count", histogram_count},
                                                      {NULL, NULL}}},
};

/* The labels' text stays on the stack. */
static size_t read_labels(lua_State *L, int index, neap_label *labels, size_t count)
{
    if (lua_isnil(L, index))
        return count;
    bool of_task = count > 0;
    luaL_checktype(L, index, LUA_TTABLE);
    luaL_checkstack(L, 2 * NEAP_METRIC_LABELS_LIMIT + LUA_MINSTACK, NULL);
    for (lua_pushnil(L); lua_next(L, index); lua_pushvalue(L, -2)) {
        if (count == NEAP_METRIC_LABELS_LIMIT)
            luaL_error(L, "a metric has at most %d labels", NEAP_METRIC_LABELS_LIMIT);
        if (lua_type(L, -2) != LUA_TSTRING || !(lua_isstring(L, -1) || lua_isboolean(L, -1)))
            luaL_error(L, "labels map names to strings, numbers or booleans, such as { page = \"home\" }");
        if (of_task && strcmp(lua_tostring(L, -2), TASK_LABEL) == 0)
            luaL_error(L,
                       "a task's registry sets the label '" TASK_LABEL "' itself; give yours another name");
        luaL_tolstring(L, -1, NULL);
        lua_replace(L, -2);
        labels[count++] = (neap_label){neap_to_bytes(L, -2), neap_to_bytes(L, -1)};
    }
    return count;
}

static int find_metric(lua_State *L, neap_metric_kind kind)
{
    const neap_handle *self = neap_handle_check(L, &neap_registry_type);
    neap_handle_refuse_in_finalizer(L, self);
    neap_bytes name = neap_check_bytes(L, 2);
    lua_settop(L, 3);
    neap_label labels[NEAP_METRIC_LABELS_LIMIT];
    size_t count = 0;
    if (self->owner)
        labels[count++] =
            (neap_label){neap_bytes_of(TASK_LABEL), neap_bytes_of(neap_task_name(self->owner->task))};
    count = read_labels(L, 3, labels, count);

    neap_error error;
    neap_metric *metric = neap_metrics_get(neap_container_metrics(neap_bindings_of(L)->container), kind, name,
                                           labels, count, &error);
    if (!metric)
        return luaL_error(L, "%s", error.message);

    neap_handle_push_table(L, 1); /* The handles that it has given out. */
    if (lua_rawgetp(L, -1, metric) == LUA_TNIL) {
        metric_handle *made = neap_handle_push(L, &metric_types[kind], sizeof *made, self->owner);
        made->metric = metric;
        lua_pushvalue(L, -1);
        lua_rawsetp(L, -4, metric);
    }
    return 1;
}

static int registry_counter(lua_State *L)
{
    return find_metric(L, NEAP_COUNTER);
}

static int registry_gauge(lua_State *L)
{
    return find_metric(L, NEAP_GAUGE);
}

static int registry_histogram(lua_State *L)
{
    return find_metric(L, NEAP_HISTOGRAM);
}

const neap_handle_type neap_registry_type = {
    .name = "metrics registry",
    .methods = (const luaL_Reg[]){{"counter", registry_counter},
                                  {"gauge", registry_gauge},
                                  {"histogram", registry_histogram},
                                  {NULL, NULL}},
};
