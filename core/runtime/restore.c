#include "restore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "effects.h"
#include "feed.h"
#include "inputs.h"
#include "monitor.h"
#include "stamp.h"

#define PROGRESS_INTERVAL_MS 5000
#define LEAST_RECORD_BYTES 256 /* About the size of the smallest marker. */

typedef struct {
    neap_task *task;
    int store;
    neap_feed feed;
    json_t *marker; /* The last one so far. */
} store_restore;

typedef struct neap_restore {
    json_t *checkpoint;
    bool reading;        /* Until then, the local copy is being rewritten. */
    size_t waits_behind; /* The index of the task whose rewrite last went first. */
    bool from_local_copy;
    int64_t trusted_since_ms; /* No tombstone from before then can be missing from what it holds. */
    int64_t began_ms, report_at_ms;
    int64_t records;
    store_restore stores[];
} neap_restore;

static const neap_location *changelog_of(const neap_task *task, int store)
{
    return &task->locations[task->container->job->stores[store].source];
}

static neap_restore_result fail(neap_task *task, const neap_error *error)
{
    if (!neap_task_has_fault(task))
        neap_container_fail(task->container, "%s: %s", task->name, error->message);
    return NEAP_RESTORE_FAILED;
}

static bool explain_loss(const neap_task *task, int store, const char *problem, neap_error *error)
{
    const neap_container *container = task->container;
    const neap_store_spec *spec = &container->job->stores[store];
    if (container->system->short_changelogs)
        return neap_fail(
            error,
            "the local copy of store '%s' is missing, damaged or stale, and on files there is no "
            "other. Delete the state folder to start from the beginning",
            spec->name);
    return neap_fail(error,
                     "the changelog '%s' %s, so store '%s' cannot be restored. Bring the topic back, or "
                     "start afresh with a new job.id",
                     container->job->sources[spec->source].topic, problem, spec->name);
}

static bool open_state(neap_task *task, neap_error *error)
{
    neap_container *container = task->container;
    const neap_job *job = container->job;
    if (task->state) /* A rewrite goes on through a restart of its task. */
        return neap_state_rewrite_bytes(task->state) > 0 || neap_state_revert(task->state, error);

    char *path = container->state_folder
                     ? neap_format("%s/task-%d.mdb", container->state_folder, task->partition)
                     : NULL;
    task->state = (container->system->short_changelogs ? neap_state_open_sole : neap_state_open)(
        path, job->stores, job->store_count, container->clock, error);
    free(path);
    return task->state != NULL;
}

static bool limit_values(neap_task *task, neap_error *error)
{
    neap_container *container = task->container;
    const neap_job *job = container->first_job;
    for (int i = 0; i < job->store_count; i++) {
        const neap_stream *changelog = &job->sources[job->stores[i].source];
        neap_destination *destination;
        if (container->io->destination(container->system, changelog, changelog->topic, &destination, error) !=
            NEAP_FOUND)
            return false;
        if (destination->max_record_bytes < LEAST_RECORD_BYTES)
            return neap_fail(error,
                             "the changelog '%s' cannot hold a checkpoint; raise its max.message.bytes",
                             changelog->topic);
        neap_store_set_limit(neap_state_store(task->state, i), destination->max_record_bytes);
    }
    return true;
}

/* A changelog that ends before the local copy does was deleted. That copy is then all that is left of the
 * state, so it stays. */
static bool check_changelogs_exist(const neap_task *task, const json_t *label, neap_error *error)
{
    const neap_job *job = task->container->job;
    const json_t *checkpoint = task->restore->checkpoint;
    bool comparable = neap_stamp_same_state(label, checkpoint) &&
                      neap_stamp_sequence(label) <= neap_stamp_sequence(checkpoint);
    for (int i = 0; comparable && i < job->store_count; i++) {
        const char *name = job->stores[i].name;
        if (neap_stamp_key_count(checkpoint, name) >= 0 &&
            neap_stamp_changelog_offset(label, name) >= changelog_of(task, i)->end)
            return explain_loss(task, i, "is gone, though the checkpoint names it", error);
    }
    return true;
}

/* Why the local copy cannot be the start of the restore, or NULL if it can. */
static const char *distrust(const neap_task *task, const json_t *label)
{
    const neap_container *container = task->container;
    const json_t *checkpoint = task->restore->checkpoint;
    if (!neap_stamp_same_state(label, checkpoint))
        return "the checkpoint does not name it";
    if (neap_stamp_sequence(label) > neap_stamp_sequence(checkpoint))
        return "it is ahead of the checkpoint";

    bool current = neap_stamp_sequence(label) == neap_stamp_sequence(checkpoint);
    int64_t age_ms = neap_clock_wall_ms(container->clock) - neap_stamp_time_ms(label);
    for (int i = 0; i < container->job->store_count; i++) {
        const neap_location *changelog = changelog_of(task, i);
        int64_t next = neap_stamp_changelog_offset(label, container->job->stores[i].name) + 1;
        if (next > changelog->end || (next > 0 && next < changelog->oldest))
            return "the changelog does not go on from it";
        /* Half, since clocks differ and the restore itself takes time. */
        if (!current && age_ms >= changelog->tombstone_retention_ms / 2)
            return "deletes that it missed may have left the changelog";
    }
    return NULL;
}

static void open_changelog(neap_task *task, int store, json_t *label)
{
    neap_restore *restore = task->restore;
    const neap_location *changelog = changelog_of(task, store);
    int64_t last = neap_stamp_changelog_offset(label, task->container->job->stores[store].name);
    store_restore *part = &restore->stores[store];
    *part = (store_restore){.task = task, .store = store, .feed.caught_up = true};
    task->changelog_offsets[store] = last;

    /* A copy that is current has nothing to read but the commit marker after its last record. */
    bool current = last >= 0 && neap_stamp_sequence(label) == neap_stamp_sequence(restore->checkpoint);
    bool complete = current && changelog->end <= last + 2;
    if (complete || (current && last < changelog->oldest))
        part->marker = json_incref(label);
    if (complete)
        return;
    /* The last record is read again. It may be the marker of a restore that was cut short, and in a changelog
     * that was made again it is not there. */
    int64_t start = last > changelog->oldest ? last : changelog->oldest;
    if (start < changelog->end)
        neap_feed_open(task->container, &part->feed, changelog, start);
}

/* A run in which the job had no store commits offsets that name no state. On files, the local copy then
 * speaks for itself, unless the checkpoint file is new and so lacks the changes that it has seen. */
static bool outlived_its_checkpoint(const neap_task *task, const json_t *label)
{
    const neap_job *job = task->container->job;
    bool outlived = task->container->system->short_changelogs && !task->restore->checkpoint &&
                    neap_stamp_sequence(label) >= 0;
    for (int i = 0; outlived && i < job->store_count; i++)
        outlived = neap_stamp_changelog_offset(label, job->stores[i].name) < changelog_of(task, i)->end;
    return outlived;
}

static bool choose_start(neap_task *task, json_t *label, neap_error *error)
{
    neap_restore *restore = task->restore;
    if (outlived_its_checkpoint(task, label))
        restore->checkpoint = json_incref(label);
    if (!check_changelogs_exist(task, label, error))
        return false;
    const char *reason = distrust(task, label);
    if (reason && label && restore->checkpoint && task->container->system->short_changelogs)
        return explain_loss(task, 0, reason, error); /* A wipe would destroy the only copy. */
    if (reason && label)
        neap_log(NEAP_LOG_INFO, "%s: its local state is rebuilt, because %s", task->name, reason);
    if (reason && !neap_state_wipe(task->state, error))
        return false;

    restore->from_local_copy = !reason;
    restore->trusted_since_ms =
        reason ? neap_clock_wall_ms(task->container->clock) : neap_stamp_time_ms(label);
    for (int i = 0; i < task->container->job->store_count; i++)
        open_changelog(task, i, reason ? NULL : label);
    return true;
}

static void adopt_state_id(neap_task *task, const json_t *stamp)
{
    if (neap_stamp_state_id(stamp))
        (void)snprintf(task->state_id, sizeof task->state_id, "%s", neap_stamp_state_id(stamp));
    else
        neap_text_random_id(task->state_id);
}

static bool begin_reading(neap_task *task, neap_error *error)
{
    json_t *label = NULL;
    bool begun =
        neap_stamp_parse(neap_state_label(task->state), &label, error) && choose_start(task, label, error);
    json_decref(label);
    adopt_state_id(task, task->restore->checkpoint);
    task->restore->reading = begun;
    return begun;
}

neap_restore_result neap_restore_begin(neap_task *task, json_t *checkpoint)
{
    neap_container *container = task->container;
    neap_restore *restore =
        neap_alloc(1, sizeof *restore + (size_t)container->job->store_count * sizeof(store_restore));
    restore->checkpoint = neap_stamp_state_id(checkpoint) ? json_incref(checkpoint) : NULL;
    restore->began_ms = container->now_ms;
    restore->report_at_ms = container->now_ms + PROGRESS_INTERVAL_MS;
    task->restore = restore;

    neap_error error;
    bool begun = open_state(task, &error) && limit_values(task, &error) &&
                 (neap_state_rewrite_bytes(task->state) > 0 || begin_reading(task, &error));
    return begun ? NEAP_RESTORE_BUSY : fail(task, &error);
}

static bool apply_change(void *argument, const neap_record *record, neap_error *error)
{
    store_restore *part = argument;
    neap_task *task = part->task;
    bool applied;
    if (neap_bytes_equal(record->key, neap_bytes_of(NEAP_MARKER_KEY))) {
        json_decref(part->marker);
        applied = neap_stamp_parse(record->value, &part->marker, error);
    } else {
        applied =
            neap_store_restore(neap_state_store(task->state, part->store), record->key, record->value, error);
    }
    if (!applied)
        return neap_fail(error, "changelog '%s', partition %d, offset %" PRId64 ": %s",
                         task->container->job->sources[record->source].topic, record->partition,
                         record->offset, error->message);
    task->changelog_offsets[part->store] = record->offset;
    task->restore->records++;
    return true;
}

static bool save(neap_task *task, const json_t *stamp, int64_t time_ms, neap_error *error)
{
    char *label = neap_stamp_label(task, stamp, time_ms);
    bool saved = neap_monitor_save(task->container, task->state, label, error);
    free(label);
    return saved;
}

bool neap_restore_save(neap_task *task, neap_error *error)
{
    return !task->restore->reading || save(task, NULL, task->restore->trusted_since_ms, error);
}

static json_t *newest_marker(const neap_task *task)
{
    const json_t *checkpoint = task->restore->checkpoint;
    json_t *newest = NULL;
    for (int i = 0; i < task->container->job->store_count; i++) {
        json_t *marker = task->restore->stores[i].marker;
        if (checkpoint && !neap_stamp_same_state(marker, checkpoint))
            continue;
        if (neap_stamp_sequence(marker) > neap_stamp_sequence(newest))
            newest = marker;
    }
    return newest;
}

/* A store that the job has just gained may have the name, and so the changelog, of another job's. */
static bool owns_changelogs(neap_task *task, const json_t *newest)
{
    for (int i = 0; i < task->container->job->store_count; i++) {
        const json_t *marker = task->restore->stores[i].marker;
        if (!neap_stamp_same_state(marker, newest) && !neap_inputs_own_state(task, marker))
            return false;
    }
    return true;
}

static bool check_markers(const neap_task *task, const json_t *expected, neap_error *error)
{
    const neap_job *job = task->container->job;
    for (int i = 0; i < job->store_count; i++) {
        const json_t *marker = task->restore->stores[i].marker;
        if (neap_stamp_key_count(expected, job->stores[i].name) >= 0 &&
            (!neap_stamp_same_state(marker, expected) ||
             neap_stamp_sequence(marker) < neap_stamp_sequence(expected)))
            return explain_loss(task, i, "is gone or was made again, though the checkpoint names it", error);
    }
    return true;
}

static bool check_key_counts(const neap_task *task, neap_error *error)
{
    const neap_job *job = task->container->job;
    for (int i = 0; i < job->store_count; i++) {
        int64_t expected = neap_stamp_key_count(task->restore->stores[i].marker, job->stores[i].name);
        int64_t found = neap_store_count(neap_state_store(task->state, i));
        if (expected < 0 || found == expected)
            continue;
        char problem[96];
        (void)snprintf(problem, sizeof problem, "gives %" PRId64 " keys where the checkpoint has %" PRId64,
                       found, expected);
        return explain_loss(task, i, problem, error);
    }
    return true;
}

/* The first time, the local copy may be to blame, or a new owner may have been writing. But on files
 * the local copy is the only one, and stays. */
static neap_restore_result mismatch(neap_task *task, neap_error *error)
{
    if (task->restore->from_local_copy ? task->container->system->short_changelogs
                                       : ++task->failed_restores > 1)
        return fail(task, error);
    neap_log(NEAP_LOG_WARN, "%s: its state does not match its checkpoint, and is restored again", task->name);
    return neap_state_wipe(task->state, error) ? NEAP_RESTORE_AGAIN : fail(task, error);
}

static neap_restore_result finish(neap_task *task)
{
    neap_container *container = task->container;
    neap_restore *restore = task->restore;
    json_t *newest = newest_marker(task);
    neap_error error;
    if (!owns_changelogs(task, newest))
        return NEAP_RESTORE_FAILED;
    if (!check_markers(task, restore->checkpoint, &error) || !check_markers(task, newest, &error))
        return mismatch(task, &error);

    if (newest)
        adopt_state_id(task, newest);
    if (restore->records > 0 && !save(task, newest, neap_clock_wall_ms(container->clock), &error))
        return fail(task, &error);
    if (!check_key_counts(task, &error))
        return mismatch(task, &error);

    task->stamp = json_incref(newest);
    /* The markers are the older if these stores come back after a time away. */
    bool newer = neap_stamp_sequence(newest) > neap_stamp_sequence(restore->checkpoint);
    task->sequence = task->saved_sequence = neap_stamp_sequence(newer ? newest : restore->checkpoint);
    task->failed_restores = 0;
    task->saved_at_ms = container->now_ms;
    if (restore->records > 0)
        neap_log(NEAP_LOG_INFO, "%s: restored %" PRId64 " changelog records in %" PRId64 " ms, %s",
                 task->name, restore->records, neap_clock_monotonic_ms(container->clock) - restore->began_ms,
                 restore->from_local_copy ? "onto its local copy" : "from the start");
    return NEAP_RESTORE_DONE;
}

static void report_progress(neap_task *task)
{
    neap_container *container = task->container;
    if (!neap_is_due(container, task->restore->report_at_ms))
        return;
    int64_t done = 0;
    int64_t total = 0;
    neap_restore_add_progress(task, &done, &total);
    neap_log(NEAP_LOG_INFO, "%s: restoring, at %" PRId64 " of %" PRId64 " changelog offsets", task->name,
             done, total);
    task->restore->report_at_ms = container->now_ms + PROGRESS_INTERVAL_MS;
    neap_wake_at(container, task->restore->report_at_ms);
}

/* One copy at a time, which bounds the memory and the disk space that rewrites take. The smallest goes first.
 */
static bool may_rewrite(neap_task *task)
{
    const neap_container *container = task->container;
    size_t own_bytes = neap_state_rewrite_bytes(task->state);
    for (size_t i = 0; i < container->task_count; i++, task->restore->waits_behind++) {
        const neap_task *other = container->tasks[task->restore->waits_behind % container->task_count];
        size_t bytes = other->restore ? neap_state_rewrite_bytes(other->state) : 0;
        if (bytes > 0 && (bytes < own_bytes || (bytes == own_bytes && other->partition > task->partition)))
            return false;
    }
    return true;
}

static neap_restore_result advance_rewrite(neap_task *task)
{
    neap_error error;
    neap_wake_at_once(task->container);
    if (may_rewrite(task) && (!neap_state_rewrite_slice(task->state, &error) ||
                              (neap_state_rewrite_bytes(task->state) == 0 && !begin_reading(task, &error))))
        return fail(task, &error);
    return NEAP_RESTORE_BUSY;
}

neap_restore_result neap_restore_advance(neap_task *task)
{
    neap_container *container = task->container;
    if (!task->restore->reading)
        return advance_rewrite(task);
    bool caught_up = true;
    for (int i = 0; i < container->job->store_count; i++) {
        store_restore *part = &task->restore->stores[i];
        neap_error error;
        neap_feed_result result = neap_feed_pump(container, &part->feed, false, apply_change, part, &error);
        if (result != NEAP_FEED_OK)
            return result == NEAP_FEED_GAP ? NEAP_RESTORE_AGAIN : fail(task, &error);
        if (part->feed.caught_up)
            neap_feed_close(container, &part->feed);
        caught_up &= part->feed.caught_up;
    }
    if (caught_up)
        return finish(task);
    report_progress(task);
    return NEAP_RESTORE_BUSY;
}

void neap_restore_add_progress(const neap_task *task, int64_t *done, int64_t *total)
{
    for (int i = 0; task->restore && i < task->container->job->store_count; i++)
        neap_feed_add_progress(&task->restore->stores[i].feed, done, total);
}

void neap_restore_end(neap_task *task)
{
    neap_restore *restore = task->restore;
    if (!restore)
        return;
    for (int i = 0; i < task->container->job->store_count; i++) {
        neap_feed_close(task->container, &restore->stores[i].feed);
        json_decref(restore->stores[i].marker);
    }
    json_decref(restore->checkpoint);
    free(restore);
    task->restore = NULL;
}
