/* neap.time.floor, and the periods of calendar windows. */
#include "neap/calendar.h"

#include <math.h>

#include "bindings.h"
#include "helpers.h"

typedef struct {
    const neap_zone *zone;
    neap_calendar_unit unit;
    neap_period last; /* Most messages lie in the period of the one before. */
} calendar;

typedef struct {
    neap_calendar_unit first, last;
    const char *listed;
} unit_range;

/* Reads a unit at `index`, and a zone or nil after it. */
static bool read_calendar(lua_State *L, int index, unit_range units, calendar *out, neap_error *error)
{
    static const char *const names[] = {"second", "minute", "hour", "day", "week", "month", "year"};
    neap_calendar_unit unit = units.first;
    while (unit <= units.last && !neap_string_is(L, index, names[unit]))
        unit++;
    if (unit > units.last && lua_type(L, index) == LUA_TSTRING)
        return neap_fail(error, "the unit must be %s, but is \"%.40s\"", units.listed,
                         lua_tostring(L, index));
    if (unit > units.last)
        return neap_fail(error, "the unit must be %s, but is %s", units.listed, luaL_typename(L, index));

    const int zone = index + 1;
    bool is_text = lua_type(L, zone) == LUA_TSTRING && strlen(lua_tostring(L, zone)) == lua_rawlen(L, zone);
    if (!is_text && !lua_isnoneornil(L, zone))
        return neap_fail(error, "the zone must be an IANA name, such as \"Europe/Berlin\"");
    *out = (calendar){.unit = unit, .zone = neap_zone_find(is_text ? lua_tostring(L, zone) : "UTC", error)};
    return out->zone != NULL;
}

static int64_t check_time(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TNUMBER);
    lua_Integer ms = lua_tointeger(L, index);
    if (!lua_isinteger(L, index) && !lua_numbertointeger(floor(lua_tonumber(L, index)), &ms))
        luaL_argerror(L, index, "it is too large for a time in ms, or no number");
    return ms;
}

int neap_time_floor(lua_State *L)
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
        lua_pushnil(L);
        lua_pushstring(L, error.message);
        return 2;
    }
    lua_pushcclosure(L, period_of, 1);
    return 1;
}
