#include "start_offset.h"

#include <inttypes.h>

#include "task.h"

static int64_t start_of(neap_reset reset)
{
    return reset == NEAP_RESET_UPCOMING ? NEAP_START_UPCOMING : NEAP_START_OLDEST;
}

const json_t *neap_start_offset_metadata(const neap_task *task)
{
    return task->stores.state ? task->stores.metadata : task->located.metadata;
}

/* The metadata keeps the offsets too, and has the last word when the group's are gone or older. */
static int64_t resume_offset(const neap_task *task, int source)
{
    const neap_stream *stream = &task->env->job->sources[source];
    int64_t checkpoint = task->located.logs[source].checkpoint;
    int64_t recorded =
        neap_metadata_entry(neap_start_offset_metadata(task), NEAP_FIELD_OFFSETS, stream->topic);
    int64_t located_sequence = neap_metadata_sequence(task->located.metadata);
    bool outdated = located_sequence >= 0 && located_sequence < neap_metadata_sequence(task->stores.metadata);
    if (recorded >= 0 && (checkpoint == NEAP_NO_OFFSET || outdated)) {
        neap_log(NEAP_LOG_WARN,
                 "%s: the committed offset of '%s' is gone; going on from %" PRId64 ", which its %s records",
                 task->name, stream->id, recorded, task->stores.state ? "changelog" : "last checkpoint");
        return recorded;
    }
    return checkpoint != NEAP_NO_OFFSET ? checkpoint : start_of(stream->offset_default);
}

/* False if the log goes on from `start`. */
static bool describe_gap(const neap_location *log, int64_t start, neap_buffer *gap)
{
    bool behind = start < log->oldest;
    if (behind || start > log->end)
        neap_buffer_printf(gap,
                           "offset %" PRId64 " is no longer in the log, which %s at %" PRId64
                           ": a gap of %" PRId64 " records",
                           start, behind ? "starts" : "ends", behind ? log->oldest : log->end,
                           behind ? log->oldest - start : start - log->end);
    else if (log->replaced)
        neap_buffer_printf(gap,
                           "the records before offset %" PRId64
                           " are not those that the job read, so there is a "
                           "gap: the topic was deleted and made again, or its log was truncated",
                           start);
    return gap->size > 0;
}

static bool bridge_gap(neap_task *task, int source, int64_t *start)
{
    const neap_stream *stream = &task->env->job->sources[source];
    neap_buffer gap = {0};
    if (*start < 0 || !describe_gap(&task->located.logs[source], *start, &gap))
        return true;

    bool bridged = stream->on_offset_gap != NEAP_RESET_FAIL;
    *start = start_of(stream->on_offset_gap);
    if (bridged)
        neap_log(NEAP_LOG_WARN,
                 "stream '%s', partition %d: %s; going on from the %s record, as on_offset_gap says",
                 stream->id, task->partition, gap.data, *start == NEAP_START_OLDEST ? "oldest" : "upcoming");
    else
        neap_env_fail(task->env,
                      "stream '%s', partition %d: %s. To go on, set streams.%s.on_offset_gap to \"oldest\"%s",
                      stream->id, task->partition, gap.data, stream->id,
                      stream->role == NEAP_STREAM_INPUT ? " or \"upcoming\"" : "");
    if (bridged)
        neap_snapshot_mark_dirty(task); /* The old offset may be the new one too. */
    neap_buffer_free(&gap);
    return bridged;
}

bool neap_start_offset_choose(neap_task *task, int source, int64_t requested, int64_t *start)
{
    int64_t end = task->located.logs[source].end;
    *start = requested == NEAP_NO_OFFSET ? resume_offset(task, source) : requested < end ? requested : end;
    return bridge_gap(task, source, start);
}
