/* The part of neap.native through which a graph reaches the core's event time. Only the streams API calls
 * it, with the task's context first; neap/streams/watermark.lua describes what it gives. */
#include "bindings.h"

enum { TASK = 1, SOURCES };

static neap_lua_task *owner_of(lua_State *L)
{
    return ((neap_handle *)lua_touserdata(L, 1))->owner;
}

static int push_watermark(lua_State *L, neap_watermark mark)
{
    lua_pushinteger(L, mark.highest_ms);
    lua_pushinteger(L, mark.watermark_ms);
    lua_pushinteger(L, mark.silent_ms);
    lua_pushboolean(L, mark.real);
    lua_pushinteger(L, mark.furthest_ms);
    return 5;
}

/* From five values on the stack, in the order in which they are pushed. */
static neap_watermark to_watermark(lua_State *L, int first)
{
    return (neap_watermark){.highest_ms = lua_tointeger(L, first),
                            .watermark_ms = lua_tointeger(L, first + 1),
                            .silent_ms = lua_tointeger(L, first + 2),
                            .real = lua_toboolean(L, first + 3),
                            .furthest_ms = lua_tointeger(L, first + 4)};
}

/* (idle_ms) */
static int read_watermark(lua_State *L)
{
    const neap_lua_task *owner = lua_touserdata(L, lua_upvalueindex(TASK));
    size_t count = lua_rawlen(L, lua_upvalueindex(SOURCES)) / sizeof(int);
    return push_watermark(L, neap_task_combine_watermarks(owner->task,
                                                          lua_touserdata(L, lua_upvalueindex(SOURCES)), count,
                                                          NULL, 0, lua_tointeger(L, 1)));
}

/* (context, ids of inputs and repartitions ...) */
static int watch(lua_State *L)
{
    int count = lua_gettop(L) - 1;
    neap_lua_push_reference(L, owner_of(L)->reference);
    int *sources = lua_newuserdatauv(L, (size_t)count * sizeof(int), 0);
    for (int i = 0; i < count; i++)
        sources[i] = neap_check_name(L, i + 2, NEAP_NAME_INPUT);
    lua_pushcclosure(L, read_watermark, 2);
    return 1;
}

/* (context, idle_ms, watermarks ...) */
static int combine(lua_State *L)
{
    size_t count = (size_t)(lua_gettop(L) - 2) / 5;
    neap_watermark *parts = lua_newuserdatauv(L, count * sizeof *parts, 0);
    for (size_t i = 0; i < count; i++)
        parts[i] = to_watermark(L, 3 + 5 * (int)i);
    return push_watermark(
        L, neap_task_combine_watermarks(owner_of(L)->task, NULL, 0, parts, count, lua_tointeger(L, 2)));
}

/* (context, id) */
static int input_progress(lua_State *L)
{
    bool caught_up;
    int source = neap_check_name(L, 2, NEAP_NAME_INPUT);
    push_watermark(L, neap_task_input_progress(owner_of(L)->task, source, &caught_up));
    lua_pushboolean(L, caught_up);
    lua_pushinteger(L, neap_bindings_of(L)->job->sources[source].idle_ms);
    return 7;
}

/* (context, id, sender, ended, highest, watermark, silent_ms, real) */
static int note_sender(lua_State *L)
{
    neap_watermark announced = to_watermark(L, 5);
    neap_task_hear_sender(owner_of(L)->task, neap_check_name(L, 2, NEAP_NAME_INPUT),
                          (int32_t)lua_tointeger(L, 3), &announced, lua_toboolean(L, 4));
    return 0;
}

/* (context, time, is_of_message) */
static int set_time(lua_State *L)
{
    lua_pushinteger(L, neap_task_set_time(owner_of(L)->task, lua_tointeger(L, 2), lua_toboolean(L, 3)));
    return 1;
}

/* (context) */
static int time_is_made_up(lua_State *L)
{
    lua_pushboolean(L, neap_task_time(owner_of(L)->task).made_up);
    return 1;
}

/* (context, time) */
static int hold_expiry(lua_State *L)
{
    neap_task_hold_expiry(owner_of(L)->task, lua_tointeger(L, 2));
    return 0;
}

/* (context, id, function(value, envelope), what to call its result) */
static int set_timestamp(lua_State *L)
{
    int number = neap_check_name(L, 2, NEAP_NAME_INPUT) + 1;
    neap_lua_push_slot(L, owner_of(L), NEAP_SLOT_TIMESTAMPS);
    lua_insert(L, 3);
    lua_rawseti(L, 3, -number);
    lua_rawseti(L, 3, number);
    return 0;
}

/* (context) */
static int count_writes(lua_State *L)
{
    lua_pushinteger(L, neap_task_count_writes(owner_of(L)->task));
    return 1;
}

static int real_ms(lua_State *L)
{
    lua_pushinteger(L, neap_container_real_ms(neap_bindings_of(L)->container));
    return 1;
}

void neap_lua_add_watermarks(lua_State *L)
{
    static const luaL_Reg functions[] = {{"watch", watch},
                                         {"combine", combine},
                                         {"input_progress", input_progress},
                                         {"note_sender", note_sender},
                                         {"set_time", set_time},
                                         {"time_is_made_up", time_is_made_up},
                                         {"hold_expiry", hold_expiry},
                                         {"set_timestamp", set_timestamp},
                                         {"count_writes", count_writes},
                                         {"real_ms", real_ms},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
