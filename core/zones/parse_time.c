/* Reads a time from text. strptime knows no fractions, ignores a zone's name, takes 30 February, and cannot
 * say where it failed. */
#include <ctype.h>

#include "directives.h"
#include "neap/event_time.h"
#include "neap/time_text.h"
#include "zone.h"

/* Those up to FRACTION are in order of size. */
typedef enum {
    YEAR,
    MONTH,
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    FRACTION,
    YEAR_DAY,
    WEEKDAY,
    HOUR_OF_12,
    IS_PM,
    OFFSET,
    EPOCH,
    FIELD_COUNT
} field;

static const char *const field_names[FIELD_COUNT] = {"year",
                                                     "month",
                                                     "day",
                                                     "hour",
                                                     "minute",
                                                     "second",
                                                     "fraction of a second",
                                                     "day of the year",
                                                     "weekday",
                                                     "hour",
                                                     "AM or PM",
                                                     "offset from UTC",
                                                     "number of seconds"};

typedef struct {
    neap_bytes text, rest;
    const char *piece; /* Where the present directive's text starts. */
    bool has[FIELD_COUNT];
    int64_t values[FIELD_COUNT];
    bool is_before_1970; /* By the sign of %s, which "-0.5" has too. */
    neap_bytes abbreviation;
    neap_error *error;
} parser;

static bool expected(const parser *self, const char *what)
{
    if (self->piece == self->text.data + self->text.size)
        return neap_fail(self->error, "the text ends where the format wants %s", what);
    return neap_fail(self->error, "the format wants %s at byte %td of the text", what,
                     self->piece - self->text.data + 1);
}

static bool set(parser *self, field which, int64_t value)
{
    if (self->has[which] && self->values[which] != value)
        return neap_fail(self->error, "the text gives two values for the %s%s", field_names[which],
                         which == MONTH || which == MINUTE ? "; %m is the month, and %M the minute" : "");
    self->has[which] = true;
    self->values[which] = value;
    return true;
}

static bool take(parser *self, const char *any_of)
{
    bool found = self->rest.size > 0 && *self->rest.data && strchr(any_of, *self->rest.data);
    self->rest = neap_bytes_after(self->rest, found);
    return found;
}

static size_t take_all(parser *self, const char *any_of)
{
    size_t count = 0;
    while (take(self, any_of))
        count++;
    return count;
}

/* Returns how many there were. */
static int take_digits(parser *self, int most, int64_t *number)
{
    int count = 0;
    for (*number = 0; count < most && take(self, "0123456789"); count++)
        *number = *number * 10 + self->rest.data[-1] - '0';
    return count;
}

static bool read_number(parser *self, neap_directive directive)
{
    static const struct {
        char letter;
        field which;
        int digits, least, most;
    } numbers[] = {{'Y', YEAR, 4, 0, 9999},     {'m', MONTH, 2, 1, 12},      {'d', DAY, 2, 1, 31},
                   {'H', HOUR, 2, 0, 23},       {'M', MINUTE, 2, 0, 59},     {'S', SECOND, 2, 0, 60},
                   {'y', YEAR, 2, 0, 99},       {'e', DAY, 2, 1, 31},        {'k', HOUR, 2, 0, 23},
                   {'I', HOUR_OF_12, 2, 1, 12}, {'l', HOUR_OF_12, 2, 1, 12}, {'j', YEAR_DAY, 3, 1, 366},
                   {'u', WEEKDAY, 1, 1, 7},     {'w', WEEKDAY, 1, 0, 6}};
    size_t i = 0;
    while (i < NEAP_COUNT(numbers) && numbers[i].letter != directive.letter)
        i++;
    if (i == NEAP_COUNT(numbers))
        return neap_fail(self->error, "the format has %%%c, which can be written but not read",
                         directive.letter);

    field which = numbers[i].which;
    if (strchr("ekl", directive.letter) || directive.modifier == '_')
        take_all(self, " ");
    /* Where numbers touch, a missing digit could belong to either: "2024111". */
    bool needs_all =
        which == YEAR || (self->rest.data > self->text.data && isdigit((unsigned char)self->rest.data[-1]));
    int64_t number;
    int count = take_digits(self, numbers[i].digits, &number);
    if (count < (needs_all ? numbers[i].digits : 1) || number < numbers[i].least ||
        number > numbers[i].most) {
        neap_error_set(self->error, "the %s (%0*d to %d)", field_names[which], numbers[i].digits,
                       numbers[i].least, numbers[i].most);
        return expected(self, self->error->message);
    }
    if (directive.letter == 'y')
        number += number < 69 ? 2000 : 1900;
    return set(self, which, which == WEEKDAY ? number % 7 : number);
}

/* A name may be whole or its first three letters, in any case. */
static bool read_name(parser *self, field which, const char *const *names, const char *what)
{
    for (int i = 0; names[i]; i++) {
        size_t same = 0;
        while (names[i][same] && same < self->rest.size && (self->rest.data[same] | 0x20) == names[i][same])
            same++;
        if (same >= 3 || !names[i][same]) {
            self->rest = neap_bytes_after(self->rest, names[i][same] ? 3 : same);
            return set(self, which, i + (which == MONTH));
        }
    }
    return expected(self, what);
}

static bool read_fraction(parser *self, char width)
{
    int64_t ms, ignored;
    int most = width ? width - '0' : 18, count = take_digits(self, most < 3 ? most : 3, &ms);
    for (int i = count; i < 3; i++)
        ms *= 10;
    count += take_digits(self, most - count, &ignored);
    if (count < (width ? most : 1))
        return expected(self, width ? "a fraction with all its digits" : "a fraction of a second");
    return set(self, FRACTION, ms + (self->is_before_1970 && ignored > 0)); /* Times round down. */
}

static bool read_offset(parser *self)
{
    if (take(self, "Zz"))
        return set(self, OFFSET, 0);
    int64_t hours = 0, minutes = 0, seconds = 0;
    bool is_west = take(self, "-");
    bool is_valid = (is_west || take(self, "+")) && take_digits(self, 2, &hours) == 2;
    bool has_colons = take(self, ":");
    int count = take_digits(self, 2, &minutes);
    is_valid = is_valid && (count == 2 || (count == 0 && !has_colons));
    neap_bytes before_seconds = self->rest;
    if ((has_colons && !take(self, ":")) || take_digits(self, 2, &seconds) < 2) {
        self->rest = before_seconds;
        seconds = 0;
    }
    if (!is_valid || hours > 23 || minutes > 59 || seconds > 59)
        return expected(self, "an offset, such as Z, +0100 or +01:00,");
    return set(self, OFFSET, (is_west ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds));
}

static bool read_abbreviation(parser *self)
{
    neap_bytes name = {self->piece, take_all(self, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")};
    if (name.size == 0) /* Many zones have only such names as "+03". */
        return self->rest.size > 0 && (*self->piece == '+' || *self->piece == '-')
                   ? read_offset(self)
                   : expected(self, "a zone's abbreviation");
    static const char *const universal[] = {"UTC", "GMT", "UT", "Z"};
    for (size_t i = 0; i < NEAP_COUNT(universal); i++)
        if (neap_bytes_equal(name, neap_bytes_of(universal[i])))
            return set(self, OFFSET, 0);
    self->abbreviation = name;
    return true;
}

static bool read_epoch(parser *self)
{
    int64_t seconds;
    self->is_before_1970 = take(self, "-");
    if (take_digits(self, 12, &seconds) == 0 ||
        seconds > (self->is_before_1970 ? -NEAP_FIRST_SECOND : NEAP_LAST_SECOND))
        return expected(self, "seconds since 1970, within the years 0 to 9999,");
    return set(self, EPOCH, seconds);
}

/* Any run of white space stands for any other. */
static bool read_literal(parser *self, char byte, neap_directive previous)
{
    static const char blanks[] = " \t\r\n";
    if (byte && strchr(blanks, byte))
        return take_all(self, blanks) > 0 || (previous.literal && strchr(blanks, previous.literal)) ||
               expected(self, "a space");
    if (self->rest.size > 0 && *self->rest.data == byte) {
        self->rest = neap_bytes_after(self->rest, 1);
        return true;
    }
    return expected(self, byte > ' ' && byte <= '~' ? (char[]){'\'', byte, '\'', 0} : "another character");
}

static bool read_directive(parser *self, neap_directive directive, neap_directive previous)
{
    static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                         "june",     "july",     "august", "september", "october",
                                         "november", "december", NULL};
    static const char *const days[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                       "thursday", "friday", "saturday", NULL};
    static const char *const halves[] = {"am", "pm", NULL};
    self->piece = self->rest.data;
    switch (directive.letter) {
    case 0:
        return read_literal(self, directive.literal, previous);
    case 'b':
    case 'B':
        return read_name(self, MONTH, months, "a month's English name");
    case 'a':
    case 'A':
        return read_name(self, WEEKDAY, days, "a weekday's English name");
    case 'p':
    case 'P':
        return read_name(self, IS_PM, halves, "AM or PM");
    case 'f':
        return read_fraction(self, directive.modifier);
    case 'z':
        return read_offset(self);
    case 'Z':
        return read_abbreviation(self);
    case 's':
        return read_epoch(self);
    default:
        return read_number(self, directive);
    }
}

static bool resolve_hour(parser *self)
{
    if (self->has[HOUR_OF_12] && !self->has[IS_PM])
        return neap_fail(self->error,
                         "the format has an hour from 1 to 12, but no %%p; %%H is the hour of 24");
    if (self->has[HOUR_OF_12])
        return set(self, HOUR, self->values[HOUR_OF_12] % 12 + 12 * self->values[IS_PM]);
    if (self->has[IS_PM] && self->values[IS_PM] != (self->values[HOUR] >= 12))
        return neap_fail(self->error,
                         "the text's AM or PM does not fit its hour of 24; %%I is the hour of 12");
    return true;
}

static bool resolve_year_day(parser *self, const neap_zones *library)
{
    if (!self->has[YEAR_DAY])
        return true;
    struct tm date = {.tm_year = (int)self->values[YEAR] - 1900, .tm_mday = (int)self->values[YEAR_DAY]};
    date = library->split(library->join(&date));
    if (date.tm_yday + 1 != self->values[YEAR_DAY])
        return neap_fail(self->error, "the text names a day that its year does not have");
    return set(self, MONTH, date.tm_mon + 1) && set(self, DAY, date.tm_mday);
}

/* Only the smallest fields may be left out: any other would be a guess. */
static bool is_complete(const parser *self)
{
    if (!self->has[YEAR])
        return neap_fail(self->error, "the format has no year");
    for (field which = MONTH; which < FRACTION; which++)
        if (!self->has[which] && self->has[which + 1])
            return neap_fail(self->error, "the format has the %s, but not the %s", field_names[which + 1],
                             field_names[which]);
    return true;
}

static bool resolve_local_ms(parser *self, const neap_zones *library, int64_t *local_ms)
{
    if (!resolve_hour(self) || !resolve_year_day(self, library) || !is_complete(self))
        return false;
    const int64_t *values = self->values;
    struct tm fields = {.tm_year = (int)values[YEAR] - 1900,
                        .tm_mon = self->has[MONTH] ? (int)values[MONTH] - 1 : 0,
                        .tm_mday = self->has[DAY] ? (int)values[DAY] : 1,
                        .tm_hour = (int)values[HOUR],
                        .tm_min = (int)values[MINUTE]};
    int64_t minute_s = library->join(&fields);
    struct tm normal = library->split(minute_s);
    if (normal.tm_mday != fields.tm_mday)
        return neap_fail(self->error, "the text names a day that its month does not have");
    if (self->has[WEEKDAY] && normal.tm_wday != values[WEEKDAY])
        return neap_fail(self->error, "the text's weekday is not that of its date");
    /* A leap second is as in RFC 3339 text. */
    *local_ms = minute_s * 1000 + (values[SECOND] == 60 ? 59999 : values[SECOND] * 1000 + values[FRACTION]);
    return true;
}

static bool resolve_epoch(const parser *self, int64_t *ms)
{
    for (field which = YEAR; which < OFFSET; which++)
        if (self->has[which] && which != FRACTION)
            return neap_fail(self->error,
                             "the format has both %%s, the seconds since 1970, and the %s; %%S is "
                             "the second of a minute",
                             field_names[which]);
    *ms = (self->is_before_1970 ? -1 : 1) * (self->values[EPOCH] * 1000 + self->values[FRACTION]);
    return true;
}

/* An abbreviation must be the zone's own at that time, and tells the two of a repeated time apart. */
static bool place_in_zone(const neap_zone *zone, int64_t local_ms, neap_bytes abbreviation, int64_t *ms,
                          neap_error *error)
{
    int64_t local_s = neap_second_of(local_ms);
    neap_zone_instants found = zone->library->instants_of(zone->rules, local_s);
    *ms = local_ms + (found.before_s - local_s) * 1000;
    if (!abbreviation.data)
        return true;
    const int64_t instants[] = {found.before_s, found.after_s};
    for (size_t i = 0; i < NEAP_COUNT(instants); i++) {
        neap_zone_offset offset = zone->library->offset_at(zone->rules, instants[i]);
        *ms = local_ms - (int64_t)offset.offset_s * 1000;
        if (neap_bytes_equal(abbreviation, neap_bytes_of(offset.abbreviation)))
            return true;
    }
    return neap_fail(error,
                     "the text's abbreviation is not the zone's at that time, which is %s; set `zone` to "
                     "the one that the text is in",
                     zone->library->offset_at(zone->rules, found.before_s).abbreviation);
}

static bool parse_rfc3339(const neap_zone *zone, neap_bytes text, int64_t *ms, neap_error *error)
{
    neap_time_form form;
    if (!neap_time_from_local_text(text, ms, &form, error))
        return neap_fail(error, "the text %s%s", error->message,
                         form == NEAP_TIME_MALFORMED ? "; the option `format` reads other forms" : "");
    if (form == NEAP_TIME_WITH_OFFSET)
        return true;
    if (!zone)
        return neap_fail(error,
                         "the text has no offset from UTC, such as Z or +01:00; the option `zone` says "
                         "whose local time it is");
    return place_in_zone(zone, *ms, NEAP_NIL, ms, error);
}

bool neap_time_parse(const neap_zone *zone, neap_bytes format, neap_bytes text, int64_t *ms,
                     neap_error *error)
{
    if (!format.data)
        return parse_rfc3339(zone, text, ms, error);
    if (!neap_directives_check(format, error))
        return false;
    parser self = {.text = text, .rest = text, .error = error};
    neap_directives directives = {.rest = format};
    for (neap_directive directive, previous = {0}; neap_directives_next(&directives, &directive);
         previous = directive)
        if (!read_directive(&self, directive, previous))
            return false;
    self.piece = self.rest.data;
    if (self.rest.size > 0)
        return expected(&self, "the end");

    if (self.has[EPOCH])
        return resolve_epoch(&self, ms);
    int64_t local_ms;
    if (!resolve_local_ms(&self, zone->library, &local_ms))
        return false;
    *ms = local_ms - self.values[OFFSET] * 1000;
    return self.has[OFFSET] || place_in_zone(zone, local_ms, self.abbreviation, ms, error);
}
