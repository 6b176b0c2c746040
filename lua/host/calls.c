/* Makes each kind of call that the runtime asks for. */
#include <assert.h>

#include "lua_host.h"
#include "serde.h"
#include "tallies.h"

/* A call into a task has the task's userdata just above its argument. */
enum { TASK_INDEX = 2 };

static const char *const method_names[NEAP_CALL_DISPOSE + 1] = {
    [NEAP_CALL_INIT] = "init",
    [NEAP_CALL_RELOAD] = "on_reload",
    [NEAP_CALL_PROCESS] = "process",
    [NEAP_CALL_PUT] = "put",
    [NEAP_CALL_WINDOW] = "window",
    [NEAP_CALL_TIMER] = "on_timer",
    [NEAP_CALL_INPUT_END] = "on_input_end",
    [NEAP_CALL_END_OF_STREAM] = "on_end_of_stream",
    [NEAP_CALL_FLUSH] = "flush",
    [NEAP_CALL_PRE_COMMIT] = "pre_commit",
    [NEAP_CALL_UNLOAD] = "on_unload",
    [NEAP_CALL_CLOSE] = "close",
};

int neap_lua_adopt_task(lua_State *L)
{
    neap_lua_host *host = neap_lua_host_of(L);
    lua_pushvalue(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, NEAP_LUA_TASK_MODULE);
    lua_newtable(L);
    lua_Integer count = 0;
    for (size_t kind = 0; kind < NEAP_COUNT(method_names); kind++) {
        host->methods[kind] = LUA_REFNIL;
        if (!method_names[kind])
            continue;
        if (lua_getfield(L, 1, method_names[kind]) != LUA_TNIL) {
            lua_pushstring(L, method_names[kind]);
            lua_rawseti(L, -3, ++count);
        }
        host->methods[kind] = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    return 1;
}

/* The functions that take a context are continuations: they run when a call that has waited returns, in place
 * of all that was to follow. */
static int end_call(lua_State *L, int status, lua_KContext context)
{
    (void)L, (void)status, (void)context;
    return 0;
}

/* Calls the method of the value on top of the stack, which may be anything that a factory returned. */
static void call_if_present(lua_State *L, const char *method)
{
    int value = lua_gettop(L);
    bool has_fields =
        lua_istable(L, value) || (lua_type(L, value) == LUA_TUSERDATA && !neap_is_handle(L, value) &&
                                  luaL_getmetafield(L, value, "__index") != LUA_TNIL);
    if (has_fields && lua_getfield(L, value, method) == LUA_TFUNCTION) {
        lua_pushvalue(L, value);
        lua_callk(L, 1, 0, 0, end_call);
    }
}

/* Pushes a factory's `create`, and the two arguments that both kinds take. */
static void push_factory(lua_State *L, const char *name)
{
    neap_lua_push_module(L, "factory", name, "create");
    lua_getfield(L, -1, "create");
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_JOB_CONTEXT);
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_CONTAINER_CONTEXT);
}

static void start_container(lua_State *L, const neap_job *job)
{
    neap_serde_modules_start(L);
    if (!job->container_context)
        return;
    push_factory(L, job->container_context);
    lua_call(L, 2, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, NEAP_LUA_APPLICATION);
    call_if_present(L, "start");
}

static neap_lua_task *find_task(lua_State *L)
{
    const neap_call_args *call = lua_touserdata(L, 1);
    return neap_lua_find_task(&neap_bindings_of(L)->tasks, call->task);
}

static int keep_task_context(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    neap_lua_set_slot(L, find_task(L), NEAP_SLOT_APPLICATION);
    return 0;
}

/* After a retry or a wait, it goes on from where it got to. */
static int create_task(lua_State *L, int status, lua_KContext context)
{
    neap_bindings *bindings = neap_bindings_of(L);
    const neap_call_args *call = lua_touserdata(L, 1);
    neap_lua_task *task = find_task(L);
    if (!task)
        task = neap_lua_add_task(&bindings->tasks, L, call->task, neap_bindings_fill_task);
    neap_remote_tables_start(L, task, create_task);
    if (!bindings->job->task_context)
        return 0;
    push_factory(L, bindings->job->task_context);
    neap_lua_push_slot(L, task, NEAP_SLOT_CONTEXT);
    lua_getfield(L, -1, "task");
    lua_remove(L, -2);
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_APPLICATION);
    lua_callk(L, 4, 1, 0, keep_task_context);
    return keep_task_context(L, status, context);
}

static void push_handles(lua_State *L)
{
    lua_getiuservalue(L, TASK_INDEX, NEAP_SLOT_COLLECTOR);
    lua_getiuservalue(L, TASK_INDEX, NEAP_SLOT_COORDINATOR);
}

static inline int check_result(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    if (neap_retry_test(L, -1)) /* Passing over this slip would lose the message. */
        luaL_error(L, "the task returned a retry, which must be raised: write error(neap.retry(...))");
    return 0;
}

static void call_and_check(lua_State *L, int count)
{
    lua_callk(L, count, 1, 0, check_result);
    check_result(L, LUA_OK, 0);
}

/* Calls the function below the `count` arguments on the stack, adding the collector and the coordinator. */
static void call_with_handles(lua_State *L, int count)
{
    push_handles(L);
    call_and_check(L, count + 2);
}

/* Pushes the envelope that was kept for the record, once. */
static bool push_kept_envelope(lua_State *L, const neap_record *record)
{
    lua_getiuservalue(L, TASK_INDEX, NEAP_SLOT_HEADS);
    lua_rawgeti(L, -1, record->source + 1);
    const neap_record *kept = neap_envelope_test(L, -1);
    lua_pushnil(L);
    lua_rawseti(L, -3, record->source + 1);
    lua_remove(L, -2);
    if (!kept || kept->offset != record->offset)
        lua_pop(L, 1);
    return kept && kept->offset == record->offset;
}

/* False if the message is not the next after all. Its envelope is then kept, so that it is decoded once. */
__attribute__((noinline)) static bool push_timed_message(lua_State *L, const neap_call_args *call)
{
    const neap_record *record = call->records[0];
    if (!call->admit) {
        if (!push_kept_envelope(L, record))
            neap_envelope_push(L, record, call->time.ms);
        return true;
    }
    if (call->admit(call, neap_envelope_push_timed(L, record, TASK_INDEX)))
        return true;
    lua_getiuservalue(L, TASK_INDEX, NEAP_SLOT_HEADS);
    lua_rotate(L, -2, 1);
    lua_rawseti(L, -2, record->source + 1);
    return false;
}

/* With the method and `self` on the stack. One protected call serves many messages, as entering it costs as
 * much as a short script does. */
static void process_messages(lua_State *L, neap_lua_host *host, const neap_call_args *call)
{
    enum { METHOD = TASK_INDEX + 1, SELF, COLLECTOR, COORDINATOR };
    const neap_stream *sources = host->bindings.job->sources;
    push_handles(L);
    do {
        lua_settop(L, COORDINATOR);
        lua_pushvalue(L, METHOD);
        lua_pushvalue(L, SELF);
        const neap_record *record = call->records[0];
        if (!sources[record->source].is_timed)
            neap_envelope_push(L, record, record->timestamp_ms);
        else if (!push_timed_message(L, call))
            continue;
        lua_pushvalue(L, COLLECTOR);
        lua_pushvalue(L, COORDINATOR);
        call_and_check(L, 4);
    } while (neap_lua_proceed(host));
}

static void push_batch(lua_State *L, const neap_call_args *call)
{
    lua_createtable(L, (int)call->record_count, 0);
    for (size_t i = 0; i < call->record_count; i++) {
        neap_envelope_push_decoded(L, call->records[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

static void save(lua_State *L, const neap_lua_host *host, neap_buffer *saved)
{
    neap_error error;
    saved->size = 0;
    if (!neap_plain_pack(host->bindings.codecs, L, -1, saved, &error))
        luaL_error(L, "on_unload must return plain data: %s", error.message);
}

static void push_saved(lua_State *L, const neap_lua_host *host, const neap_buffer *saved)
{
    neap_error error;
    if (!neap_plain_unpack(host->bindings.codecs, L, saved ? neap_buffer_bytes(saved) : neap_bytes_of(""),
                           &error))
        luaL_error(L, "cannot read what on_unload saved: %s", error.message);
}

static void call_method(lua_State *L, neap_lua_host *host, const neap_call_args *call)
{
    neap_lua_push_reference(L, host->methods[call->kind]);
    lua_getiuservalue(L, TASK_INDEX, NEAP_SLOT_SELF);
    switch (call->kind) {
    case NEAP_CALL_PROCESS:
        process_messages(L, host, call);
        break;
    case NEAP_CALL_PUT:
        push_batch(L, call);
        neap_envelope_set_batch_task(&host->bindings, call->task);
        call_with_handles(L, 2);
        break;
    case NEAP_CALL_TIMER:
        lua_pushlstring(L, call->key.data, call->key.size);
        call_with_handles(L, 2);
        break;
    case NEAP_CALL_INPUT_END:
        neap_lua_push_reference(L, host->bindings.input_ids[call->source].reference);
        lua_pushboolean(L, call->final);
        call_with_handles(L, 3);
        break;
    case NEAP_CALL_WINDOW:
    case NEAP_CALL_END_OF_STREAM:
        call_with_handles(L, 1);
        break;
    case NEAP_CALL_INIT:
        lua_getiuservalue(L, TASK_INDEX, NEAP_SLOT_CONTEXT);
        lua_callk(L, 2, 0, 0, end_call);
        break;
    case NEAP_CALL_RELOAD:
        push_saved(L, host, call->saved);
        lua_callk(L, 2, 0, 0, end_call);
        break;
    case NEAP_CALL_PRE_COMMIT:
        neap_offsets_push(L, call->task, call->offsets);
        lua_call(L, 2, 1);
        neap_offsets_lower(L, call->task, call->offsets);
        break;
    case NEAP_CALL_UNLOAD:
        lua_call(L, 1, 1);
        save(L, host, call->saved);
        break;
    default:
        lua_call(L, 1, 0);
    }
}

static void call_task(lua_State *L, neap_lua_host *host, const neap_call_args *call)
{
    const neap_lua_task *task = neap_lua_find_task(&host->bindings.tasks, call->task);
    if (!task) {
        assert(call->kind == NEAP_CALL_DISPOSE); /* Its creation ran out of memory. */
        return;
    }
    neap_lua_push_reference(L, task->reference);
    if (host->methods[call->kind] != LUA_REFNIL) {
        call_method(L, host, call);
    } else if (call->kind == NEAP_CALL_DECODE) {
        neap_envelope_push_decoded(L, call->records[0]);
    } else if (call->kind == NEAP_CALL_CALLBACK) {
        lua_getiuservalue(L, TASK_INDEX, NEAP_SLOT_CALLBACKS);
        if (lua_rawgeti(L, -1, call->token) != LUA_TNIL)
            call_with_handles(L, 0);
    } else if (call->kind == NEAP_CALL_START || call->kind == NEAP_CALL_STOP) {
        lua_getiuservalue(L, TASK_INDEX, NEAP_SLOT_APPLICATION);
        call_if_present(L, call->kind == NEAP_CALL_START ? "start" : "stop");
    } else if (call->kind == NEAP_CALL_DISPOSE) {
        neap_remote_tables_close(L, task);
    }
}

static void find_time(lua_State *L, const neap_call_args *call)
{
    const neap_lua_task *task = call->task ? find_task(L) : NULL;
    if (task)
        neap_lua_push_reference(L, task->reference);
    int64_t time_ms = neap_envelope_push_timed(L, call->records[0], task ? TASK_INDEX : 0);
    if (time_ms != NEAP_NO_TIME || lua_getfield(L, -1, "value") == LUA_TNIL)
        call->admit(call, time_ms);
}

void neap_lua_bind(lua_State *L)
{
    neap_lua_host *host = neap_lua_host_of(L);
    if (host->bindings.is_bound)
        return;
    neap_heap_add_ballast(&host->heap, L);
    neap_bindings_bind(L);
}

static int dispatch(lua_State *L)
{
    neap_lua_host *host = neap_lua_host_of(L);
    const neap_call_args *call = lua_touserdata(L, 1);
    neap_lua_bind(L);
    if (call->kind == NEAP_CALL_TIME) {
        find_time(L, call);
    } else if (call->kind > NEAP_CALL_CREATE) {
        call_task(L, host, call);
    } else if (call->kind == NEAP_CALL_CREATE) {
        create_task(L, LUA_OK, 0);
    } else if (call->kind == NEAP_CALL_CONTAINER_START) {
        start_container(L, host->bindings.job);
    } else {
        lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_APPLICATION);
        call_if_present(L, "stop");
    }
    return 0;
}

static bool may_wait(neap_call_kind kind)
{
    return kind >= NEAP_CALL_CREATE && kind < NEAP_CALL_FLUSH && kind != NEAP_CALL_DECODE &&
           kind != NEAP_CALL_TIME;
}

neap_outcome neap_lua_call(neap_host *base, const neap_call_args *call, neap_raised *raised)
{
    neap_lua_host *host = (neap_lua_host *)base;
    if (call->kind == NEAP_CALL_PUT && *call->suspended)
        neap_envelope_set_batch_task(&host->bindings, call->task);
    neap_outcome outcome = may_wait(call->kind) ? neap_lua_enter_coroutine(host, dispatch, call, raised)
                                                : neap_lua_enter(host, dispatch, call, call, raised);
    if (call->kind > NEAP_CALL_CREATE && call->kind != NEAP_CALL_TIME)
        neap_tallies_report(&host->bindings, call->task);
    return outcome;
}
