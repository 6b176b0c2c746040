/* A counter, a gauge or a histogram. */
#include <math.h>

#include "bindings.h"

typedef struct {
    neap_handle handle;
    neap_metric *metric;
} metric_handle;

static const neap_handle_type metric_types[NEAP_HISTOGRAM + 1];

static neap_metric *check_metric(lua_State *L, neap_metric_kind kind)
{
    return ((metric_handle *)neap_handle_check(L, &metric_types[kind]))->metric;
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
    double amount = luaL_optnumber(L, 2, 1);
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
    neap_metric_set(gauge, luaL_checknumber(L, 2));
    return 0;
}

static int gauge_value(lua_State *L)
{
    return push_value(L, check_metric(L, NEAP_GAUGE));
}

static int histogram_observe(lua_State *L)
{
    neap_metric *histogram = check_metric(L, NEAP_HISTOGRAM);
    double observation = luaL_checknumber(L, 2);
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

void neap_metric_push(lua_State *L, neap_metric *metric, neap_lua_task *owner)
{
    metric_handle *self = neap_handle_push(L, &metric_types[metric->kind], sizeof *self, owner);
    self->metric = metric;
}
