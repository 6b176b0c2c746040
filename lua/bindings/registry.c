/* A metrics registry. A task's adds the label `task` to each of its metrics. */
#include "bindings.h"

#define TASK_LABEL "task"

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
    neap_metric *metric = neap_metrics_get(neap_container_metrics(neap_env_of(L)->container), kind, name,
                                           labels, count, &error);
    if (!metric)
        return luaL_error(L, "%s", error.message);

    neap_handle_push_cache(L); /* The handles that it has given out. */
    if (lua_rawgetp(L, -1, metric) == LUA_TNIL) {
        neap_metric_push(L, metric, self->owner);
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
