#include <cctz/civil_time.h>
#include <cctz/time_zone.h>

extern "C" {
#include "zones.h"
}

using instant = cctz::time_point<cctz::seconds>;

static cctz::time_zone::absolute_lookup local_time(const cctz::time_zone &zone, int64_t second)
{
    return zone.lookup(instant(cctz::seconds(second)));
}

/* When the zone's clocks first show this time, or jump past it. */
static int64_t first_reached(const cctz::time_zone &zone, cctz::civil_second time)
{
    return cctz::convert(time, zone).time_since_epoch().count();
}

template <typename Date>
static neap_period date_period(const cctz::time_zone &zone, Date date, int step, int64_t second)
{
    neap_period period = {first_reached(zone, date), first_reached(zone, date + step)};
    /* Clocks that go back just after midnight show the old date again, within the new day. */
    return second < period.end ? period : date_period(zone, date + step, step, second);
}

/* The furthest second from `from` towards `to` that has the same offset. cctz's own search for transitions
 * ends 400 years after the last one listed. */
static int64_t same_offset_until(const cctz::time_zone &zone, int offset, int64_t from, int64_t to)
{
    while (local_time(zone, to).offset != offset) {
        int64_t middle = to + (from - to) / 2;
        if (middle == to)
            return from;
        (local_time(zone, middle).offset == offset ? from : to) = middle;
    }
    return to;
}

static neap_period clock_period(const cctz::time_zone &zone, int offset, int length_s, int64_t second)
{
    int64_t start = second - ((second + offset) % length_s + length_s) % length_s;
    return {same_offset_until(zone, offset, second, start),
            same_offset_until(zone, offset, second, start + length_s - 1) + 1};
}

static neap_period period_s(const void *rules, neap_calendar_unit unit, int64_t second)
{
    const auto &zone = *static_cast<const cctz::time_zone *>(rules);
    const auto local = local_time(zone, second);
    const cctz::civil_day day(local.cs);
    switch (unit) {
    case NEAP_CALENDAR_SECOND:
        break;
    case NEAP_CALENDAR_MINUTE:
        return clock_period(zone, local.offset, 60, second);
    case NEAP_CALENDAR_HOUR:
        return clock_period(zone, local.offset, 3600, second);
    case NEAP_CALENDAR_DAY:
        return date_period(zone, day, 1, second);
    case NEAP_CALENDAR_WEEK:
        return date_period(zone, cctz::prev_weekday(day + 1, cctz::weekday::monday), 7, second);
    case NEAP_CALENDAR_MONTH:
        return date_period(zone, cctz::civil_month(day), 1, second);
    case NEAP_CALENDAR_YEAR:
        return date_period(zone, cctz::civil_year(day), 1, second);
    }
    return {second, second + 1};
}

static const void *read_rules(const char *path)
{
    cctz::time_zone zone;
    return cctz::load_time_zone(path, &zone) ? new cctz::time_zone(zone) : nullptr;
}

static const void *fixed_rules(int offset_s)
{
    return new cctz::time_zone(cctz::fixed_time_zone(cctz::seconds(offset_s)));
}

static neap_zone_offset offset_at(const void *rules, int64_t second)
{
    const auto local = local_time(*static_cast<const cctz::time_zone *>(rules), second);
    return {local.offset, local.abbr};
}

static neap_zone_instants instants_of(const void *rules, int64_t local_s)
{
    const auto found = static_cast<const cctz::time_zone *>(rules)->lookup(cctz::civil_second() + local_s);
    return {found.pre.time_since_epoch().count(), found.post.time_since_epoch().count()};
}

static struct tm split(int64_t local_s)
{
    const cctz::civil_second time = cctz::civil_second() + local_s;
    const cctz::civil_day day(time);
    struct tm fields = {};
    fields.tm_year = static_cast<int>(time.year() - 1900);
    fields.tm_mon = time.month() - 1;
    fields.tm_mday = time.day();
    fields.tm_hour = time.hour();
    fields.tm_min = time.minute();
    fields.tm_sec = time.second();
    fields.tm_wday = (static_cast<int>(cctz::get_weekday(day)) + 1) % 7;
    fields.tm_yday = cctz::get_yearday(day) - 1;
    return fields;
}

static int64_t join(const struct tm *fields)
{
    return cctz::civil_second(fields->tm_year + 1900, fields->tm_mon + 1, fields->tm_mday, fields->tm_hour,
                              fields->tm_min, fields->tm_sec) -
           cctz::civil_second();
}

const neap_zones neap_zones_library = {read_rules,  fixed_rules, period_s, offset_at,
                                       instants_of, split,       join};
