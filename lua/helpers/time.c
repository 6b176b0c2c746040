/* neap.time, and the periods of calendar windows. */
#include <math.h>
#include <stdlib.h>

#include "binding.h"
#include "neap/log.h"
#include "neap/time_text.h"

typedef struct {
    const neap_zone *zone;
    neap_calendar_unit unit;
    neap_period last; /* Most messages lie in the period of the one before. */
} calendar;

typedef struct {
    neap_calendar_unit first, last;
    const char *listed;
} unit_range;

static const neap_zone *read_zone(lua_State *L, int index, neap_error *error)
{
    if (lua_isnoneornil(L, index))
        return neap_zone_find("UTC", error);
    if (lua_type(L, index) == LUA_TSTRING && strlen(lua_tostring(L, index)) == lua_rawlen(L, index))
        return neap_zone_find(lua_tostring(L, index), error);
    neap_error_set(error, "the zone must be an IANA name, such as \"Europe/Berlin\", or an offset");
    return NULL;
}

/* Reads a unit at `index`, and a zone or nil after it. */
static bool read_calendar(lua_State *L, int index, unit_range units, calendar *out, neap_error *error)
{
    static const char *const names[] = {"second", "minute", "hour", "day", "week", "month", "year"};
    neap_calendar_unit unit = units.first;
    while (unit <= units.last && !neap_string_is(L, index, names[unit]))
        unit++;
    if (unit > units.last && lua_type(L, index) == LUA_TSTRING) {
        neap_buffer shown = {0};
        neap_error_set(error, "\"%.40s\"", lua_tostring(L, index));
        neap_log_append_private(&shown, neap_bytes_of(error->message));
        neap_error_set(error, "the unit must be %s, but is %s", units.listed, shown.data);
        neap_buffer_free(&shown);
        return false;
    }
    if (unit > units.last)
        return neap_fail(error, "the unit must be %s, but is %s", units.listed, luaL_typename(L, index));

    *out = (calendar){.unit = unit, .zone = read_zone(L, index + 1, error)};
    return out->zone != NULL;
}

static int64_t check_time(lua_State *L, int index)
{
    if (lua_isuserdata(L, index))
        neap_decimal_to_number(neap_codecs_open(L), L, index);
    luaL_checktype(L, index, LUA_TNUMBER);
    lua_Integer ms = lua_tointeger(L, index);
    if (!lua_isinteger(L, index) && !lua_numbertointeger(floor(lua_tonumber(L, index)), &ms))
        luaL_argerror(L, index, "it is too large for a time in ms, or no number");
    return ms;
}

/* Where the options are, once they are read. */
enum { FORMAT = 3, ZONE };

/* Gives the format, or nil. */
static neap_bytes read_options(lua_State *L)
{
    static const char *const names[] = {"format", "zone", NULL};
    neap_helper_push_options(L, 2, names);
    luaL_argcheck(L, lua_isnil(L, FORMAT) || lua_type(L, FORMAT) == LUA_TSTRING, 2,
                  "`format` must be a string, such as \"%Y-%m-%d\"");
    return neap_to_bytes(L, FORMAT);
}

static int time_parse(lua_State *L)
{
    neap_bytes text = neap_check_bytes(L, 1), format = read_options(L);
    int64_t ms;
    neap_error error;
    const neap_zone *zone = NULL;
    bool needs_zone = format.data || !lua_isnil(L, ZONE);
    if ((needs_zone && !(zone = read_zone(L, ZONE, &error))) ||
        !neap_time_parse(zone, format, text, &ms, &error))
        return luaL_error(L, "neap.time.parse: %s", error.message);
    lua_pushinteger(L, ms);
    return 1;
}

static int time_format(lua_State *L)
{
    static neap_buffer text; /* It outlives an error of Lua's, and the format's limit keeps it small. */
    int64_t ms = check_time(L, 1);
    neap_bytes format = read_options(L);
    neap_error error;
    const neap_zone *zone = read_zone(L, ZONE, &error);
    text.size = 0;
    if (!zone || !neap_time_format(zone, format, ms, &text, &error))
        return luaL_error(L, "neap.time.format: %s", error.message);
    neap_push_bytes(L, neap_buffer_bytes(&text));
    return 1;
}

static int time_floor(lua_State *L)
{
    static const unit_range units = {
        NEAP_CALENDAR_SECOND, NEAP_CALENDAR_YEAR,
        "\"second\", \"minute\", \"hour\", \"day\", \"week\", \"month\" or \"year\""};
    int64_t ms = check_time(L, 1);
    calendar given;
    neap_error error;
    if (!read_calendar(L, 2, units, &given, &error))
        return luaL_error(L, "neap.time.floor: %s", error.message);
    lua_pushinteger(L, neap_calendar_period_ms(given.zone, given.unit, ms).start);
    return 1;
}

const luaL_Reg neap_time_functions[] = {
    {"parse", time_parse}, {"format", time_format}, {"floor", time_floor}, {NULL, NULL}};

static int period_of(lua_State *L)
{
    calendar *self = lua_touserdata(L, lua_upvalueindex(1));
    int64_t ms = check_time(L, 1);
    if (ms < self->last.start || ms >= self->last.end)
        self->last = neap_calendar_period_ms(self->zone, self->unit, ms);
    lua_pushinteger(L, self->last.start);
    lua_pushinteger(L, self->last.end);
    return 2;
}

int neap_calendar_create(lua_State *L)
{
    static const unit_range units = {NEAP_CALENDAR_HOUR, NEAP_CALENDAR_MONTH,
                                     "\"hour\", \"day\", \"week\" or \"month\""};
    lua_settop(L, 2);
    neap_error error;
    if (!read_calendar(L, 1, units, lua_newuserdatauv(L, sizeof(calendar), 0), &error)) {
        char *shown =
            neap_log_disclose(error.message, true); /* A window's zone is the job's, not a message's. */
        neap_error_set(&error, "%s", shown);
        free(shown);
        lua_pushnil(L);
        lua_pushstring(L, error.message);
        return 2;
    }
    lua_pushcclosure(L, period_of, 1);
    return 1;
}
