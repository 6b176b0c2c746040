/* Finds zones by their names, and loads the library that reads them. */
#include "neap/calendar.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <uthash.h>

#include "neap/text.h"
#include "zone.h"

#define DATABASE "/usr/share/zoneinfo/"
#define LONGEST_NAME 63
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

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
    size_t size = strspn(name, CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789+-_/");
    return size <= LONGEST_NAME && !name[size] && strspn(name, CAPITALS) > 0;
}

/* Appends the zone whose name or city is nearest to `name`, if the database lists its zones. */
static void suggest(neap_buffer *out, const char *name)
{
    FILE *list = fopen(DATABASE "tzdata.zi", "re");
    if (!list) {
        neap_buffer_printf(out, "; is the package tzdata installed?");
        return;
    }
    char line[256], zone[LONGEST_NAME + 1], nearest[LONGEST_NAME + 1] = "UTC";
    while (fgets(line, sizeof line, list)) {
        if (sscanf(line, "Z %63s", zone) != 1 && sscanf(line, "L %*s %63s", zone) != 1)
            continue;
        const char *city = strrchr(zone, '/'), *pair[] = {nearest, zone};
        bool is_city = city && strcasecmp(city + 1, name) == 0;
        if (is_city || neap_text_nearest(name, pair, 2) == zone)
            memcpy(nearest, zone, sizeof zone);
        if (is_city)
            break;
    }
    (void)fclose(list);
    neap_buffer_printf(out, "; the nearest IANA name is \"%s\"", nearest);
}

static void refuse(const char *name, neap_error *error)
{
    neap_buffer text = {0};
    neap_text_preview(&text, neap_bytes_of(name));
    if (strlen(name) <= LONGEST_NAME)
        suggest(&text, name);
    neap_error_set(error, "there is no time zone %.*s", (int)text.size, text.data);
    neap_buffer_free(&text);
}

static const void *read_rules(const char *name)
{
    if (strcmp(name, "UTC") == 0)
        return library->read_rules(name);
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
