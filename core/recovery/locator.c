#include "locator.h"

#include <stdlib.h>

#define EACH_LOCATION(locator, each)                                                                         \
    for (neap_location *each = (neap_location *)(void *)(locator)->request.data;                             \
         each && (char *)each < (locator)->request.data + (locator)->request.size; each++)

static void add_location(neap_locator *locator, int source, int32_t partition)
{
    neap_location location = {.source = source,
                              .partition = partition,
                              .checkpoint = NEAP_NO_OFFSET,
                              .tombstone_retention_ms = NEAP_NEVER};
    neap_buffer_append(&locator->request, &location, sizeof location);
}

static const neap_location *find_location(const neap_locator *locator, int source, int32_t partition)
{
    EACH_LOCATION (locator, location)
        if (location->source == source && location->partition == partition)
            return location;
    return NULL;
}

void neap_locator_add_task(neap_locator *locator, const neap_env *env, int32_t partition)
{
    for (int source = 0; source < env->job->source_count; source++) {
        neap_stream_role role = env->job->sources[source].role;
        if (role == NEAP_STREAM_CHANGELOG ||
            (role != NEAP_STREAM_GLOBAL_TABLE && partition < env->partition_counts[source]))
            add_location(locator, source, partition);
    }
}

void neap_locator_add_global_table(neap_locator *locator, const neap_env *env, int source)
{
    for (int32_t partition = 0; partition < env->partition_counts[source]; partition++)
        add_location(locator, source, partition);
}

void neap_locator_send(neap_locator *locator, neap_env *env)
{
    /* Partition 0's checkpoint says which of an input's partitions are newer than the job. */
    for (int source = 0; source < env->job->input_count && !env->system->replayable; source++)
        if (env->job->sources[source].offset_default == NEAP_RESET_UPCOMING &&
            env->partition_counts[source] > 0 && !find_location(locator, source, 0))
            add_location(locator, source, 0);
    env->io->locate(env->system, (neap_location *)(void *)locator->request.data,
                    locator->request.size / sizeof(neap_location));
    neap_wake_at_once(env);
}

void neap_locator_clear(neap_locator *locator)
{
    EACH_LOCATION (locator, location)
        free(location->metadata);
    neap_buffer_free(&locator->request);
}

/* Whether the partition was added after the job first read the input, so that all its records are upcoming.
 */
static bool is_newer_than_job(const neap_locator *locator, const neap_env *env, const neap_location *location)
{
    const neap_stream *stream = &env->job->sources[location->source];
    if (stream->offset_default != NEAP_RESET_UPCOMING || location->checkpoint != NEAP_NO_OFFSET ||
        env->system->replayable)
        return false;
    const neap_location *first = find_location(locator, location->source, 0);
    json_t *metadata = NULL;
    neap_error ignored; /* Task 0 reports it. */
    bool newer =
        first && first->checkpoint != NEAP_NO_OFFSET &&
        neap_metadata_parse(neap_bytes_of(first->metadata), &metadata, &ignored) &&
        location->partition >= neap_metadata_entry(metadata, NEAP_FIELD_FIRST_PARTITIONS, stream->topic);
    json_decref(metadata);
    return newer;
}

bool neap_locator_read_task(const neap_locator *locator, const neap_env *env, int32_t partition,
                            neap_located *located, neap_error *error)
{
    neap_located_free(located);
    *located = (neap_located){.logs = neap_alloc((size_t)env->job->source_count, sizeof *located->logs)};
    EACH_LOCATION (locator, location) {
        if (location->partition != partition ||
            env->job->sources[location->source].role == NEAP_STREAM_GLOBAL_TABLE)
            continue;
        located->logs[location->source] = *location;
        located->logs[location->source].metadata = NULL;
        if (is_newer_than_job(locator, env, location))
            located->logs[location->source].checkpoint = location->oldest;

        json_t *metadata;
        if (!neap_metadata_parse(neap_bytes_of(location->metadata), &metadata, error))
            return false;
        bool newer = !located->metadata ||
                     neap_metadata_sequence(metadata) > neap_metadata_sequence(located->metadata);
        json_decref(newer ? located->metadata : metadata);
        located->metadata = newer ? metadata : located->metadata;
    }
    return true;
}

size_t neap_locator_read_global_table(const neap_locator *locator, int source, const neap_location **first)
{
    size_t count = 0;
    *first = find_location(locator, source, 0);
    EACH_LOCATION (locator, location)
        count += location->source == source;
    return count;
}

void neap_located_free(neap_located *located)
{
    free(located->logs);
    json_decref(located->metadata);
}
