#include "neap/event_time.h"

#include <ctype.h>
#include <math.h>

#define YEAR_MS ((int64_t)366 * 24 * 3600 * 1000)
/* As seconds these are the years 2001 to 2286, and as milliseconds some weeks of early 1970. */
#define SECONDS_FROM 1000000000
#define SECONDS_UNTIL 10000000000

static bool take(neap_bytes *text, const char *any_of)
{
    if (text->size == 0 || !*text->data || !strchr(any_of, *text->data))
        return false;
    *text = neap_bytes_after(*text, 1);
    return true;
}

static bool take_digits(neap_bytes *text, size_t count, int least, int most, int *number)
{
    *number = 0;
    for (size_t i = 0; i < count; i++) {
        if (i >= text->size || !isdigit((unsigned char)text->data[i]))
            return false;
        *number = *number * 10 + text->data[i] - '0';
    }
    *text = neap_bytes_after(*text, count);
    return *number >= least && *number <= most;
}

static bool take_fraction(neap_bytes *text, int *ms)
{
    *ms = 0;
    if (!take(text, "."))
        return true;
    size_t size = text->size;
    for (int scale = 100, digit; take_digits(text, 1, 0, 9, &digit); scale /= 10)
        *ms += digit * scale;
    return text->size < size;
}

/* Java's formatters also write an offset as +0100 or +01, and so does PostgreSQL. */
static bool take_offset(neap_bytes *text, int *minutes)
{
    int sign = text->size > 0 && *text->data == '-' ? -1 : 1, hours;
    *minutes = 0;
    if (take(text, "Zz"))
        return true;
    if (!take(text, "+-") || !take_digits(text, 2, 0, 23, &hours) ||
        ((take(text, ":") || text->size > 0) && !take_digits(text, 2, 0, 59, minutes)))
        return false;
    *minutes = sign * (hours * 60 + *minutes);
    return true;
}

/* From 1970 to the first of a month, up to 13. timegm would count leap seconds under some values of TZ. Years
 * are taken to start in March, so that a leap day is their last, and one cycle of 400 early. */
static int64_t days_before(int year, int month)
{
    int64_t years = year + 400 - (month < 3), months = month < 3 ? month + 9 : month - 3;
    return years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 - 719468 - 146097;
}

/* strptime knows no fractions, and takes digits that are missing. */
bool neap_time_from_local_text(neap_bytes rfc3339, int64_t *ms, neap_time_form *form, neap_error *error)
{
    neap_bytes *text = &rfc3339;
    int year, month, day, hour, minute, second, fraction_ms, offset_minutes = 0;
    bool has_time =
        take_digits(text, 4, 0, 9999, &year) && take(text, "-") && take_digits(text, 2, 1, 12, &month) &&
        take(text, "-") && take_digits(text, 2, 1, 31, &day) && take(text, "Tt ") &&
        take_digits(text, 2, 0, 23, &hour) && take(text, ":") && take_digits(text, 2, 0, 59, &minute) &&
        take(text, ":") && take_digits(text, 2, 0, 60, &second) && take_fraction(text, &fraction_ms);
    bool is_local = text->size == 0;
    bool is_whole = has_time && (is_local || take_offset(text, &offset_minutes)) && text->size == 0;
    *form = !is_whole ? NEAP_TIME_MALFORMED : is_local ? NEAP_TIME_LOCAL : NEAP_TIME_WITH_OFFSET;
    if (!is_whole)
        return neap_fail(error, "is not RFC 3339 text, such as 2024-01-31T12:00:00Z");
    int64_t midnight = (days_before(year, month) + day - 1) * 86400;
    if (day > days_before(year, month + 1) - days_before(year, month))
        return neap_fail(error, "names a day that its month does not have");
    /* A leap second is the last millisecond of the second before, which keeps it in its own day. */
    *ms = (midnight + (int64_t)(hour * 60 + minute - offset_minutes) * 60) * 1000 +
          (second == 60 ? 59999 : second * 1000 + fraction_ms);
    return true;
}

bool neap_time_from_text(neap_bytes rfc3339, int64_t *ms, neap_error *error)
{
    neap_time_form form;
    return neap_time_from_local_text(rfc3339, ms, &form, error) &&
           (form != NEAP_TIME_LOCAL || neap_fail(error, "has no offset from UTC, such as Z or +01:00"));
}

__attribute__((cold)) static bool refuse_unit(double number, int64_t real_ms, neap_error *error)
{
    if (number < SECONDS_UNTIL)
        return neap_fail(error, "looks like seconds, since as milliseconds it is in early 1970; "
                                "set time_unit = \"s\", or \"ms\" if that is right");
    double ratio = number / (double)real_ms;
    if (ratio < 100 || ratio > 1e7)
        return neap_fail(error, "is more than a year from now, in milliseconds; if that is right, set "
                                "time_unit = \"ms\"");
    return neap_fail(error,
                     "looks like %s, since as milliseconds it is far in the future; set time_unit = %s",
                     ratio < 1e5 ? "microseconds" : "nanoseconds", ratio < 1e5 ? "\"us\"" : "\"ns\"");
}

static bool refuse_size(neap_error *error)
{
    return neap_fail(error, "is too far from 1970 to be a time");
}

bool neap_time_from_integer(int64_t number, neap_time_unit unit, int64_t real_ms, int64_t *ms,
                            neap_error *error)
{
    *ms = number;
    if (unit == NEAP_UNIT_UNSTATED) {
        if ((number >= SECONDS_FROM && number < SECONDS_UNTIL) || number > real_ms + YEAR_MS)
            return refuse_unit((double)number, real_ms, error);
    } else if (unit == NEAP_UNIT_S) {
        if (__builtin_mul_overflow(number, 1000, ms))
            return refuse_size(error);
    } else if (unit != NEAP_UNIT_MS) {
        int64_t per_ms = unit == NEAP_UNIT_US ? 1000 : 1000000;
        *ms = number / per_ms - (number % per_ms < 0);
    }
    return (*ms >= -NEAP_TIME_LIMIT_MS && *ms <= NEAP_TIME_LIMIT_MS) || refuse_size(error);
}

bool neap_time_from_float(double number, neap_time_unit unit, int64_t real_ms, int64_t *ms, neap_error *error)
{
    /* The double nearest to 1700000000.123 is below it, so seconds are first rounded to a microsecond. */
    double whole = unit == NEAP_UNIT_S ? round(number * 1e6) : floor(number);
    if (!(fabs(whole) < 0x1p63))
        return isnan(number) ? neap_fail(error, "is not a number") : refuse_size(error);
    return neap_time_from_integer((int64_t)whole, unit == NEAP_UNIT_S ? NEAP_UNIT_US : unit, real_ms, ms,
                                  error);
}
