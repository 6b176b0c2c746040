/* Writes a time as text. strftime does all but what it lacks, or would take from the process's own zone. */
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>

#include "directives.h"
#include "neap/time_text.h"
#include "zone.h"

typedef struct {
    int64_t ms;
    int fraction_ms;
    neap_zone_offset offset;
    struct tm fields;
} local_time;

/* At most nine digits. printf would be most of the work of RFC 3339. */
static void append_digits(neap_buffer *out, int number, int count)
{
    char *digits = neap_buffer_reserve(out, (size_t)count);
    out->size += (size_t)count;
    for (; count > 0; number /= 10)
        digits[--count] = (char)('0' + number % 10);
}

static void append_field(neap_buffer *out, char before, int number, int count)
{
    if (before)
        neap_buffer_append_byte(out, before);
    append_digits(out, number, count);
}

static void append_offset(neap_buffer *out, int offset_s, char separator)
{
    int size_s = abs(offset_s);
    append_field(out, offset_s < 0 ? '-' : '+', size_s / 3600, 2);
    append_field(out, separator, size_s / 60 % 60, 2);
    if (size_s % 60)
        append_field(out, separator, size_s % 60, 2);
}

static void append_rfc3339(neap_buffer *out, const local_time *time)
{
    append_digits(out, time->fields.tm_year + 1900, 4);
    append_field(out, '-', time->fields.tm_mon + 1, 2);
    append_field(out, '-', time->fields.tm_mday, 2);
    append_field(out, 'T', time->fields.tm_hour, 2);
    append_field(out, ':', time->fields.tm_min, 2);
    append_field(out, ':', time->fields.tm_sec, 2);
    append_field(out, '.', time->fraction_ms, 3);
    if (time->offset.offset_s)
        append_offset(out, time->offset.offset_s, ':');
    else
        neap_buffer_append_byte(out, 'Z');
}

/* Seconds and a fraction right after them are one number, so before 1970 that fraction counts backwards. */
static void append_seconds(neap_buffer *out, local_time *time, neap_directives rest)
{
    neap_directive next = {0};
    if (neap_directives_next(&rest, &next) && next.literal == '.')
        neap_directives_next(&rest, &next);
    if (time->ms < 0 && next.letter == 'f') {
        neap_buffer_printf(out, "-%" PRId64, -time->ms / 1000);
        time->fraction_ms = (int)(-time->ms % 1000);
    } else {
        neap_buffer_printf(out, "%" PRId64, neap_second_of(time->ms));
    }
}

static void append_by_libc(neap_buffer *out, const struct tm *fields, neap_directive directive)
{
    enum { ROOM = 16 };
    static locale_t c_locale;
    if (!c_locale && !(c_locale = newlocale(LC_ALL_MASK, "C", NULL)))
        neap_exit_out_of_memory();
    char format[4] = "%";
    if (directive.letter == 'Y' || directive.letter == 'G')
        directive.modifier = '4';
    format[1] = directive.modifier;
    format[directive.modifier ? 2 : 1] = directive.letter;
    char *room = neap_buffer_reserve(out, ROOM);
    out->size += strftime_l(room, ROOM, format, fields, c_locale);
}

static void append_directives(neap_buffer *out, local_time *time, neap_directives format)
{
    for (neap_directive directive; neap_directives_next(&format, &directive);) {
        switch (directive.letter) {
        case 0:
            neap_buffer_append_byte(out, directive.literal);
            break;
        case 'f':
            append_digits(out, time->fraction_ms * 1000000, 9);
            out->size -= directive.modifier ? (size_t)('9' - directive.modifier) : 3;
            break;
        case 's':
            append_seconds(out, time, format);
            break;
        case 'z':
            append_offset(out, time->offset.offset_s, directive.modifier);
            break;
        case 'Z':
            neap_buffer_append(out, time->offset.abbreviation, strlen(time->offset.abbreviation));
            break;
        default:
            append_by_libc(out, &time->fields, directive);
        }
    }
}

bool neap_time_format(const neap_zone *zone, neap_bytes format, int64_t ms, neap_buffer *out,
                      neap_error *error)
{
    if (format.data && !neap_directives_check(format, error))
        return false;
    int64_t second = neap_second_of(ms);
    local_time time = {.ms = ms,
                       .fraction_ms = (int)((ms % 1000 + 1000) % 1000),
                       .offset = zone->library->offset_at(zone->rules, second)};
    /* An offset of RFC 3339 has no seconds. The clock's time gives way, so that the instant is right. */
    if (!format.data)
        time.offset.offset_s -= time.offset.offset_s % 60;
    int64_t local_s = second + time.offset.offset_s;
    if (local_s < NEAP_FIRST_SECOND || local_s > NEAP_LAST_SECOND)
        return neap_fail(error, "the time is outside the years 0 to 9999; is it in milliseconds?");
    time.fields = zone->library->split(local_s);
    if (format.data)
        append_directives(out, &time, (neap_directives){.rest = format});
    else
        append_rfc3339(out, &time);
    return true;
}
