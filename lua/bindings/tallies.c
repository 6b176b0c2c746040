#include "tallies.h"

/* The user values of a task's list of `reported`, and their places on the spare stack. */
enum { NODES = 1, TALLIES, IDS, ENTRIES, VALUE_COUNT = ENTRIES };

/* What one task has added to an operator's metrics. */
typedef struct {
    lua_Integer out, entries;
    lua_Integer latest_out; /* In the last report. */
} reported;

static void find_metrics(neap_bindings *bindings)
{
    const neap_job *job = bindings->job;
    bindings->tallies.metrics = neap_alloc((size_t)job->operator_count, sizeof *bindings->tallies.metrics);
    for (int i = 0; i < job->operator_count; i++)
        bindings->tallies.metrics[i] =
            neap_metrics_of_operator(neap_container_metrics(bindings->container), job->operators[i].name);
}

int neap_tallies_set(lua_State *L)
{
    neap_bindings *bindings = neap_bindings_of(L);
    neap_lua_task *task = ((neap_handle *)lua_touserdata(L, 1))->owner;
    if (!bindings->tallies.metrics)
        find_metrics(bindings);
    size_t size = (size_t)bindings->job->operator_count * sizeof(reported);
    memset(lua_newuserdatauv(L, size, VALUE_COUNT), 0, size);
    lua_replace(L, 1);
    for (int value = VALUE_COUNT; value > 0; value--)
        lua_setiuservalue(L, 1, value);
    neap_tallies_withdraw(bindings, task->task); /* Those of an init that asked for a retry. */
    neap_lua_set_slot(L, task, NEAP_SLOT_TALLIES);
    bindings->tallies.task_count++;
    return 0;
}

/* Pushes the task's list on the spare stack, unless it has none. */
static reported *push_reported(const neap_bindings *bindings, const neap_lua_task *task)
{
    if (!task)
        return NULL;
    neap_lua_push_slot(bindings->tasks.spare, task, NEAP_SLOT_TALLIES);
    reported *list = lua_touserdata(bindings->tasks.spare, -1);
    if (!list)
        lua_pop(bindings->tasks.spare, 1);
    return list;
}

static void report_messages(lua_State *L, const neap_operator *op, int i, reported *list,
                            const neap_operator_metrics *metrics)
{
    lua_Integer in = 0;
    for (int parent = 0; parent < op->parent_count; parent++)
        in += list[op->parents[parent]].latest_out;
    lua_Integer out = in;
    lua_rawgeti(L, NODES, i + 1);
    if (lua_rawget(L, TALLIES) == LUA_TFUNCTION && lua_getupvalue(L, -1, 1))
        out = lua_tointeger(L, -1) - list[i].out;
    list[i].latest_out = out;
    list[i].out += out;
    neap_metric_add(metrics->in, (double)(op->parent_count > 0 ? in : out));
    neap_metric_add(metrics->out, (double)out);
}

static void report_entries(lua_State *L, const neap_lua_task *task, int i, reported *so_far,
                           neap_metric *gauge)
{
    if (lua_rawgeti(L, IDS, i + 1) != LUA_TSTRING || neap_lua_get_accepted(L, task, ENTRIES) != LUA_TNUMBER)
        return;
    lua_Integer entries = lua_tointeger(L, -1);
    double sum = isnan(neap_metric_value(gauge)) ? 0 : neap_metric_value(gauge);
    neap_metric_set(gauge, sum + (double)(entries - so_far->entries));
    so_far->entries = entries;
}

void neap_tallies_report(neap_bindings *bindings, const neap_task *task)
{
    if (bindings->tallies.task_count == 0)
        return;
    const neap_lua_task *owner = neap_lua_find_task(&bindings->tasks, task);
    reported *list = push_reported(bindings, owner);
    if (!list)
        return;
    lua_State *L = bindings->tasks.spare;
    for (int value = 1; value <= VALUE_COUNT; value++)
        lua_getiuservalue(L, 1, value);
    lua_remove(L, 1);
    for (int i = 0; i < bindings->job->operator_count; i++) {
        report_messages(L, &bindings->job->operators[i], i, list, &bindings->tallies.metrics[i]);
        if (owner->journal != LUA_NOREF)
            report_entries(L, owner, i, &list[i], bindings->tallies.metrics[i].entries);
        lua_settop(L, VALUE_COUNT);
    }
    lua_settop(L, 0);
}

void neap_tallies_withdraw(neap_bindings *bindings, const neap_task *task)
{
    const reported *list = push_reported(bindings, neap_lua_find_task(&bindings->tasks, task));
    if (!list)
        return;
    bool is_last = --bindings->tallies.task_count == 0;
    for (int i = 0; i < bindings->job->operator_count; i++) {
        neap_metric *gauge = bindings->tallies.metrics[i].entries;
        neap_metric_set(gauge,
                        is_last ? NEAP_METRIC_UNKNOWN : neap_metric_value(gauge) - (double)list[i].entries);
    }
    lua_settop(bindings->tasks.spare, 0);
}
