/* Finds zones by their names, and loads the library that reads them. */
#include "neap/calendar.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <uthash.h>

#include "neap/event_time.h"
#include "neap/log.h"
#include "neap/text.h"
#include "zone.h"

#define DATABASE "/usr/share/zoneinfo/"
#define LONGEST_NAME 63
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define EPOCH "1970-01-01T00:00:00"

typedef struct {
    neap_zone zone;
    char name[LONGEST_NAME + 1];
    UT_hash_handle hh;
} named_zone;

static const neap_zones *library;
static named_zone *zones;

/* Keeps out paths, and the database's files that differ between machines, such as "localtime". */
static bool is_zone_name(const char *name)
{
    size_t size = strspn(name, CAPITALS "abcdefghijklmnopqrstuvwxyz" DIGITS "+-_/");
    return size <= LONGEST_NAME && !name[size] && strspn(name, CAPITALS) > 0;
}

/* Only a slip is mended. The nearest name to "PST" or "Asia/Mumbai" is a zone with other clocks. */
static bool is_meant(const char *zone, const char *name)
{
    const char *city = strrchr(zone, '/');
    return strcasecmp(zone, name) == 0 || (city && strcasecmp(city + 1, name) == 0) ||
           (city && !strpbrk(zone, DIGITS) && !strpbrk(name, DIGITS) && neap_text_distance(name, zone) == 1);
}

/* Appends the zone that was meant, or else what a zone is. */
static void advise(neap_buffer *out, const char *name)
{
    FILE *list = fopen(DATABASE "tzdata.zi", "re");
    if (!list) {
        neap_buffer_printf(out, "is the package tzdata installed?");
        return;
    }
    char line[256], zone[LONGEST_NAME + 1];
    bool is_found = false;
    while (!is_found && strlen(name) <= LONGEST_NAME && fgets(line, sizeof line, list))
        is_found = (sscanf(line, "Z %63s", zone) == 1 || sscanf(line, "L %*s %63s", zone) == 1) &&
                   is_meant(zone, name);
    (void)fclose(list);
    if (is_found)
        neap_buffer_printf(out, "did you mean " NEAP_PRIVATE_BEGIN "\"%s\"" NEAP_PRIVATE_END "?", zone);
    else
        neap_buffer_printf(out,
                           "give an IANA name, such as \"Europe/Berlin\", or an offset, such as \"+05:30\"");
}

static void refuse(const char *name, neap_error *error)
{
    neap_buffer shown = {0}, text = {0};
    neap_text_preview(&shown, neap_bytes_of(name));
    neap_log_append_private(&text, neap_buffer_bytes(&shown));
    neap_buffer_printf(&text, "; ");
    const char *sign = strpbrk(name, "+-");
    if (sign && sign > name && strspn(sign + 1, DIGITS) > 0)
        neap_buffer_printf(&text,
                           "an offset after a name is east of UTC in Java and west in POSIX, so give it "
                           "alone, such as \"+02:00\" for 2 hours east");
    else
        advise(&text, name);
    neap_error_set(error, "there is no time zone %s", text.data);
    neap_buffer_free(&shown);
    neap_buffer_free(&text);
}

/* An offset is written as at the end of a time. */
static const void *read_offset(const char *name)
{
    char epoch[sizeof EPOCH + LONGEST_NAME];
    (void)snprintf(epoch, sizeof epoch, EPOCH "%s", name);
    int64_t ms;
    neap_error ignored;
    return neap_time_from_text(neap_bytes_of(epoch), &ms, &ignored) ? library->fixed_rules((int)(-ms / 1000))
                                                                    : NULL;
}

static const void *read_rules(const char *name)
{
    if (strcmp(name, "UTC") == 0)
        return library->read_rules(name);
    if (*name == '+' || *name == '-' || strcmp(name, "Z") == 0)
        return read_offset(name);
    if (!is_zone_name(name))
        return NULL;
    char path[sizeof DATABASE + LONGEST_NAME];
    (void)snprintf(path, sizeof path, DATABASE "%s", name);
    /* cctz remembers each name that it failed to load, and a message may supply any number of them. */
    struct stat file;
    return !strstr(name, "//") && stat(path, &file) == 0 && S_ISREG(file.st_mode) ? library->read_rules(path)
                                                                                  : NULL;
}

const neap_zone *neap_zone_find(const char *name, neap_error *error)
{
    named_zone *named;
    HASH_FIND_STR(zones, name, named);
    if (named)
        return &named->zone;
    if (!library && !(library = neap_library_load("zones", error)))
        return NULL;
    const void *rules = read_rules(name);
    if (!rules) {
        refuse(name, error);
        return NULL;
    }
    named = neap_alloc(1, sizeof *named);
    memcpy(named->name, name, strlen(name) + 1);
    named->zone = (neap_zone){library, rules};
    HASH_ADD_STR(zones, name, named);
    return &named->zone;
}

static int64_t to_ms(int64_t second)
{
    return second > INT64_MAX / 1000 ? INT64_MAX : second < INT64_MIN / 1000 ? INT64_MIN : second * 1000;
}

neap_period neap_calendar_period_ms(const neap_zone *zone, neap_calendar_unit unit, int64_t ms)
{
    neap_period seconds = library->period_s(zone->rules, unit, neap_second_of(ms));
    return (neap_period){to_ms(seconds.start), to_ms(seconds.end)};
}
