#include "registry_check.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>

#include "command.h"
#include "neap/schema_registry.h"

#define URL_KEY NEAP_SCHEMA_REGISTRY_PREFIX "url"

static const neap_clock machine_clock;

typedef enum { WAITING, FITS, UNCHECKED, MISFIT } outcome;

/* A stream's key or value. */
typedef struct {
    const neap_stream *stream;
    const neap_serde_schema *schema;
    bool is_key;
    char *subject;
    outcome outcome;
    neap_error finding;
} side;

#define conclude(checked, result, ...) (neap_error_set(&(checked)->finding, __VA_ARGS__), (result))

static outcome check_latest(neap_schema_registry *registry, side *checked)
{
    const neap_serde_schema *own = checked->schema;
    neap_schema_id id;
    neap_lookup result = neap_schema_registry_resolve(
        registry, &(neap_subject_query){.subject = checked->subject, .format = own->format}, &id,
        &checked->finding);
    if (result != NEAP_FOUND)
        return result == NEAP_NOT_FOUND ? MISFIT : WAITING;
    if (!own->format->find_type(neap_schema_registry_get(registry, &id, NULL), own->message,
                                &checked->finding))
        return MISFIT;
    return conclude(checked, FITS, "the latest version of subject '%s' is schema %s", checked->subject,
                    neap_schema_id_show(&id).text);
}

static outcome check_output(neap_schema_registry *registry, side *checked)
{
    const neap_serde_schema *own = checked->schema;
    if (!own->type)
        return check_latest(registry, checked);
    neap_subject_query query = {checked->subject, own->format, own->type->schema, own->registers};
    neap_subject_fit fit;
    neap_lookup result = neap_schema_registry_dry_run(registry, &query, &fit, &checked->finding);
    if (result != NEAP_FOUND)
        return result == NEAP_NOT_FOUND ? MISFIT : WAITING;
    if (fit == NEAP_FIT_UNKNOWN)
        return conclude(checked, UNCHECKED,
                        "whether subject '%s' would take %s is known only once its references are registered",
                        checked->subject, own->path);
    return conclude(checked, FITS, "subject '%s' %s %s", checked->subject,
                    fit == NEAP_FIT_PRESENT ? "has" : "would take", own->path);
}

static bool can_read(const neap_serde_schema *own, const neap_schema *written, neap_error *error)
{
    const neap_schema_format *format = own->format;
    if (!written)
        return false;
    if (written->format != format)
        return neap_fail(error, "it is for neap.%s", written->format->name);
    if (!own->type)
        return true;
    const neap_schema_type *writer =
        format->find_type(written, format->take_type ? own->type->name : NULL, error);
    return writer && format->can_read(own->type, writer, error);
}

/* As in "1, 4-7". The numbers ascend. */
static void append_ranges(neap_buffer *out, const int32_t *numbers, size_t count)
{
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] - 1 == numbers[last])
            last++;
        neap_buffer_printf(out, "%s%d", first > 0 ? ", " : "", (int)numbers[first]);
        if (last > first)
            neap_buffer_printf(out, "-%d", (int)numbers[last]);
    }
}

/* Names each version that cannot be read, and gives the reason for the newest. */
static outcome check_versions(const neap_schema_registry *registry, side *checked,
                              const neap_subject_version *versions, size_t count)
{
    const char *reader = checked->schema->path ? checked->schema->path : "it";
    int32_t *unreadable = neap_alloc(count, sizeof *unreadable);
    size_t unreadable_count = 0;
    neap_error error, reason;
    for (size_t i = 0; i < count; i++) {
        if (!can_read(checked->schema, neap_schema_registry_get(registry, &versions[i].id, &error), &error)) {
            unreadable[unreadable_count++] = versions[i].number;
            reason = error;
        }
    }
    neap_buffer listed = {0};
    append_ranges(&listed, unreadable, unreadable_count);
    int newest = unreadable_count > 0 ? (int)unreadable[unreadable_count - 1] : 0;
    free(unreadable);
    if (unreadable_count == 0)
        return conclude(checked, FITS, "%s can read each version of subject '%s' (%zu)", reader,
                        checked->subject, count);

    bool is_one = unreadable_count == 1;
    if (!is_one)
        neap_error_set(&reason, "for version %d, %s", newest, reason.message);
    if (newest != versions[count - 1].number)
        neap_error_set(&reason, "%s. If the topic has no such records left, soft-delete %s", reason.message,
                       is_one ? "that version" : "those versions");
    neap_error_set(&checked->finding, "%s cannot read %s %s of subject '%s': %s", reader,
                   is_one ? "version" : "versions", listed.data, checked->subject, reason.message);
    neap_buffer_free(&listed);
    return MISFIT;
}

static outcome check_input(neap_schema_registry *registry, side *checked)
{
    const neap_subject_version *versions;
    size_t count;
    neap_lookup result =
        neap_schema_registry_list(registry, checked->subject, &versions, &count, &checked->finding);
    if (result != NEAP_FOUND)
        return result == NEAP_NOT_FOUND ? UNCHECKED : WAITING;
    bool waits = false;
    for (size_t i = 0; i < count; i++)
        waits |= neap_schema_registry_fetch(registry, &versions[i].id) == NEAP_UNAVAILABLE;
    return waits ? WAITING : check_versions(registry, checked, versions, count);
}

/* Whether any still waits. */
static bool check_sides(neap_schema_registry *registry, side *sides, size_t count)
{
    bool waits = false;
    for (side *checked = sides; checked < sides + count; checked++) {
        if (checked->outcome == WAITING)
            checked->outcome =
                (checked->stream->role == NEAP_STREAM_OUTPUT ? check_output : check_input)(registry, checked);
        waits |= checked->outcome == WAITING;
    }
    return waits;
}

/* Each request has a time-out, so this ends. */
static void ask_registry(const neap_job *settings, side *sides, size_t count)
{
    neap_network *network = neap_network_open();
    neap_schema_registry *registry = neap_schema_registry_create(settings, network, &machine_clock);
    neap_obstacle obstacle;
    while (check_sides(registry, sides, count)) {
        int64_t wake_ms = neap_schema_registry_poll(registry),
                now_ms = neap_clock_monotonic_ms(&machine_clock);
        if (wake_ms > now_ms && neap_schema_registry_is_stuck(registry, &obstacle)) {
            neap_say("neap: cannot get %s", obstacle.detail);
            break;
        }
        int64_t sleep_ms =
            neap_time_earlier(wake_ms > now_ms ? wake_ms - now_ms : 0, network->methods->wake_in_ms(network));
        (void)poll(&(struct pollfd){network->descriptor, POLLIN, 0}, 1,
                   (int)neap_time_earlier(sleep_ms, INT_MAX));
        network->methods->poll(network);
    }
    neap_schema_registry_destroy(registry);
    network->methods->destroy(network);
}

/* Gives it its subject, or else leaves it unchecked. */
static outcome name_subject(const neap_job *job, side *checked)
{
    const char *topic = checked->stream->topic;
    neap_job *expanded = NULL;
    if (neap_subject_follows_topic(checked->schema)) {
        char *key = neap_format("streams.%s.topic", checked->stream->id);
        expanded = neap_job_expand_settings(job, key, &checked->finding);
        topic = expanded && neap_job_setting(expanded, key) ? neap_job_setting(expanded, key) : topic;
        free(key);
        if (!expanded)
            return UNCHECKED;
    }
    if (topic || !expanded)
        checked->subject = neap_serde_subject(checked->schema, topic, checked->is_key);
    neap_job_destroy(expanded);
    return checked->subject ? WAITING : conclude(checked, UNCHECKED, "its subject depends on each record");
}

static size_t list_sides(const neap_job *job, side *sides)
{
    size_t count = 0;
    for (int i = 0; i < 2 * (job->source_count + job->output_count); i++) {
        const neap_stream *stream = neap_job_stream(job, i / 2);
        const neap_serde *serde = neap_stream_serde(stream, i % 2 == 0);
        if (!neap_serde_uses_registry(serde))
            continue;
        side *checked = &sides[count++];
        *checked = (side){stream, serde->schema, .is_key = i % 2 == 0};
        checked->outcome = name_subject(job, checked);
    }
    return count;
}

static int report(side *sides, size_t count)
{
    int status = NEAP_EXIT_CLEAN;
    for (side *checked = sides; checked < sides + count; checked++) {
        neap_stream_role role = checked->stream->role;
        const char *kind = role == NEAP_STREAM_OUTPUT  ? "output"
                           : role == NEAP_STREAM_INPUT ? "input"
                                                       : "table";
        const char *label = checked->outcome == FITS     ? "Checked"
                            : checked->outcome == MISFIT ? "neap:"
                                                         : "Not checked:";
        if (checked->outcome == WAITING)
            neap_error_set(&checked->finding, "no answer about subject '%s'", checked->subject);
        neap_say("%s the %s of %s '%s': %s", label, checked->is_key ? "key" : "value", kind,
                 checked->stream->id, checked->finding.message);
        if (checked->outcome == MISFIT)
            status = NEAP_EXIT_USAGE;
        else if (checked->outcome == WAITING && status == NEAP_EXIT_CLEAN)
            status = NEAP_EXIT_FAILED;
    }
    return status;
}

static int check_with_settings(const neap_job *job, side *sides, size_t count)
{
    neap_error error;
    neap_job *settings = neap_job_expand_settings(job, NEAP_SCHEMA_REGISTRY_PREFIX, &error);
    const char *url = settings ? neap_job_setting(settings, URL_KEY) : NULL;
    int status = NEAP_EXIT_CLEAN;
    if (!url || !*url) {
        neap_say("Not checked against a registry: %s", settings ? URL_KEY " is not set" : error.message);
    } else if (!neap_schema_registry_check_settings(settings, &error)) {
        status = neap_complain(NEAP_EXIT_USAGE, &error);
    } else {
        ask_registry(settings, sides, count);
        status = report(sides, count);
    }
    neap_job_destroy(settings);
    return status;
}

int neap_check_against_registry(const neap_job *job)
{
    side *sides = neap_alloc(2 * (size_t)(job->source_count + job->output_count), sizeof *sides);
    size_t count = list_sides(job, sides);
    int status = count > 0 ? check_with_settings(job, sides, count) : NEAP_EXIT_CLEAN;
    for (size_t i = 0; i < count; i++)
        free(sides[i].subject);
    free(sides);
    return status;
}
