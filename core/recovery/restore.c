#include "restore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "log_replay.h"
#include "store_serdes.h"

#define PROGRESS_INTERVAL_MS 5000

typedef struct neap_store_restore {
    neap_restore *restore;
    int store;
    neap_replay replay;
    json_t *marker; /* The last one so far. */
} store_restore;

static const neap_location *changelog_of(const neap_restore *restore, int store)
{
    return &restore->logs[restore->env->job->stores[store].source];
}

static neap_restore_result fail(neap_restore *restore, const neap_error *error)
{
    if (!neap_stores_have_fault(restore->stores))
        neap_env_fail(restore->env, "%s: %s", restore->name, error->message);
    return NEAP_RESTORE_FAILED;
}

void neap_restore_refuse_resize(neap_env *env, int source, int64_t before, int32_t now)
{
    neap_env_fail(env,
                  "the partition count of input '%s' changed from %" PRId64 " to %d, so its keys "
                  "no longer reach the tasks that hold their state. Start afresh with a new job.id",
                  env->job->sources[source].id, before, now);
}

/* A job may gain and lose inputs. One that has none of the checkpoint's is another job, and fails. */
static bool owns_state(neap_env *env, const json_t *metadata)
{
    const neap_job *job = env->job;
    neap_buffer ours = {0}, theirs = {0};
    bool shared = false;
    for (int i = 0; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++) {
        shared |= neap_metadata_entry(metadata, NEAP_FIELD_PARTITIONS, job->sources[i].topic) >= 0;
        neap_buffer_printf(&ours, "%s'%s'", i ? ", " : "", job->sources[i].topic);
    }
    char *own_prefix = neap_format("%s-", job->group);
    neap_metadata_list_inputs(metadata, own_prefix, &theirs);
    bool owned = shared || theirs.size == 0;
    if (!owned)
        neap_env_fail(env,
                      "the state of '%s' belongs to a job that read %s, and this one reads %s. Give this job "
                      "another name or job.id. To move that job to new inputs, run it once with both",
                      job->group, theirs.data, ours.data);
    free(own_prefix);
    neap_buffer_free(&ours);
    neap_buffer_free(&theirs);
    return owned;
}

bool neap_restore_check_inputs(neap_env *env, const json_t *metadata)
{
    if (!owns_state(env, metadata))
        return false;
    for (int i = 0; i < env->job->input_count; i++) {
        const neap_stream *input = &env->job->sources[i];
        int64_t before = neap_metadata_entry(metadata, NEAP_FIELD_PARTITIONS, input->topic);
        int32_t now = env->partition_counts[i];
        if (before >= 0 && now > 0 && before != now) {
            neap_restore_refuse_resize(env, i, before, now);
            return false;
        }
    }
    return true;
}

static bool explain_loss(const neap_restore *restore, int store, const char *problem, neap_error *error)
{
    const neap_env *env = restore->env;
    const neap_store_spec *spec = &env->job->stores[store];
    if (env->system->short_changelogs)
        return neap_fail(
            error,
            "the local copy of store '%s' is missing, damaged or stale, and on files there is no "
            "other. Delete the state folder to start from the beginning",
            spec->name);
    return neap_fail(error,
                     "the changelog '%s' %s, so store '%s' cannot be restored. Bring the topic back, or "
                     "start afresh with a new job.id",
                     env->job->sources[spec->source].topic, problem, spec->name);
}

/* A changelog that ends before the local copy does was deleted. That copy is then all that is left of the
 * state, so it stays. */
static bool check_changelogs_exist(const neap_restore *restore, const json_t *label, neap_error *error)
{
    const neap_job *job = restore->env->job;
    const json_t *checkpoint = restore->checkpoint;
    bool comparable = neap_metadata_same_state(label, checkpoint) &&
                      neap_metadata_sequence(label) <= neap_metadata_sequence(checkpoint);
    for (int i = 0; comparable && i < job->store_count; i++) {
        const char *name = job->stores[i].name;
        if (neap_metadata_entry(checkpoint, NEAP_FIELD_KEYS, name) >= 0 &&
            neap_metadata_entry(label, NEAP_FIELD_CHANGELOGS, name) >= changelog_of(restore, i)->end)
            return explain_loss(restore, i, "is gone, though the checkpoint names it", error);
    }
    return true;
}

/* Why the local copy cannot be the start of the restore, or NULL if it can. */
static const char *distrust(const neap_restore *restore, const json_t *label)
{
    const neap_env *env = restore->env;
    const json_t *checkpoint = restore->checkpoint;
    if (!neap_metadata_same_state(label, checkpoint))
        return "the checkpoint does not name it";
    if (neap_metadata_sequence(label) > neap_metadata_sequence(checkpoint))
        return "it is ahead of the checkpoint";

    bool current = neap_metadata_sequence(label) == neap_metadata_sequence(checkpoint);
    int64_t age_ms = neap_clock_wall_ms(env->clock) - neap_metadata_number(label, NEAP_FIELD_TIME);
    for (int i = 0; i < env->job->store_count; i++) {
        const neap_location *changelog = changelog_of(restore, i);
        int64_t next = neap_metadata_entry(label, NEAP_FIELD_CHANGELOGS, env->job->stores[i].name) + 1;
        if (next > changelog->end || (next > 0 && next < changelog->oldest))
            return "the changelog does not go on from it";
        /* Half, since clocks differ and the restore itself takes time. */
        if (!current && age_ms >= changelog->tombstone_retention_ms / 2)
            return "deletes that it missed may have left the changelog";
    }
    return NULL;
}

static void open_changelog(neap_restore *restore, int store, json_t *label)
{
    const neap_location *changelog = changelog_of(restore, store);
    int64_t last = neap_metadata_entry(label, NEAP_FIELD_CHANGELOGS, restore->env->job->stores[store].name);
    store_restore *part = &restore->parts[store];
    *part = (store_restore){.restore = restore, .store = store};
    restore->changelog_offsets[store] = last;

    /* A copy that is current has nothing to read but the commit marker after its last record. */
    bool current = last >= 0 && neap_metadata_sequence(label) == neap_metadata_sequence(restore->checkpoint);
    bool complete = current && changelog->end <= last + 2;
    if (complete || (current && last < changelog->oldest))
        part->marker = json_incref(label);
    if (complete)
        return;
    /* The last record is read again. It may be the marker of a restore that was cut short, and in a changelog
     * that was made again it is not there. */
    int64_t start = last > changelog->oldest ? last : changelog->oldest;
    if (start < changelog->end)
        neap_replay_open(restore->env, &part->replay, changelog, start);
}

/* A run in which the job had no store commits offsets that name no state. On files, the local copy then
 * speaks for itself, unless the checkpoint file is new and so lacks the changes that it has seen. */
static bool outlived_its_checkpoint(const neap_restore *restore, const json_t *label)
{
    const neap_job *job = restore->env->job;
    bool outlived =
        restore->env->system->short_changelogs && !restore->checkpoint && neap_metadata_sequence(label) >= 0;
    for (int i = 0; outlived && i < job->store_count; i++)
        outlived = neap_metadata_entry(label, NEAP_FIELD_CHANGELOGS, job->stores[i].name) <
                   changelog_of(restore, i)->end;
    return outlived;
}

static bool choose_start(neap_restore *restore, json_t *label, neap_error *error)
{
    if (outlived_its_checkpoint(restore, label))
        restore->checkpoint = json_incref(label);
    if (!check_changelogs_exist(restore, label, error))
        return false;
    const char *reason = distrust(restore, label);
    if (reason && label && restore->checkpoint && restore->env->system->short_changelogs)
        return explain_loss(restore, 0, reason, error); /* A wipe would destroy the only copy. */
    if (reason && label)
        neap_log(NEAP_LOG_INFO, "%s: its local state is rebuilt, because %s", restore->name, reason);
    if (reason && !neap_state_wipe(restore->stores->state, error))
        return false;

    restore->from_local_copy = !reason;
    restore->trusted_since_ms =
        reason ? neap_clock_wall_ms(restore->env->clock) : neap_metadata_number(label, NEAP_FIELD_TIME);
    for (int i = 0; i < restore->env->job->store_count; i++)
        open_changelog(restore, i, reason ? NULL : label);
    return true;
}

static void adopt_state_id(neap_restore *restore, const json_t *metadata)
{
    if (neap_metadata_state_id(metadata))
        (void)snprintf(restore->state_id, sizeof restore->state_id, "%s", neap_metadata_state_id(metadata));
    else
        neap_text_random_id(restore->state_id);
}

static bool begin_reading(neap_restore *restore, neap_error *error)
{
    json_t *label = NULL;
    bool begun = neap_metadata_parse(neap_state_label(restore->stores->state), &label, error) &&
                 choose_start(restore, label, error);
    json_decref(label);
    adopt_state_id(restore, restore->checkpoint);
    restore->reading = begun;
    return begun;
}

bool neap_restore_begin(neap_restore *restore, neap_stores *stores, const neap_located *located,
                        int32_t partition, const char *name)
{
    neap_env *env = stores->env;
    *restore =
        (neap_restore){.active = true, .env = env, .stores = stores, .logs = located->logs, .name = name};
    restore->parts = neap_alloc((size_t)env->job->store_count, sizeof *restore->parts);
    restore->changelog_offsets = neap_alloc((size_t)env->job->store_count, sizeof(int64_t));
    restore->checkpoint = neap_metadata_state_id(located->metadata) ? json_incref(located->metadata) : NULL;
    restore->began_ms = env->now_ms;
    restore->report_at_ms = env->now_ms + PROGRESS_INTERVAL_MS;

    neap_error error;
    bool begun = neap_store_serdes_check_early(env->job, restore->checkpoint, &error) &&
                 neap_stores_open(stores, partition, &error) &&
                 (neap_state_rewrite_bytes(stores->state) > 0 || begin_reading(restore, &error));
    if (!begun)
        fail(restore, &error);
    return begun;
}

static bool apply_change(void *argument, const neap_record *record, neap_error *error)
{
    store_restore *part = argument;
    neap_restore *restore = part->restore;
    bool applied;
    if (neap_bytes_equal(record->key, neap_bytes_of(NEAP_MARKER_KEY))) {
        json_decref(part->marker);
        applied = neap_metadata_parse(record->value, &part->marker, error);
    } else {
        applied = neap_store_restore(neap_state_store(restore->stores->state, part->store), record->key,
                                     record->value, error);
    }
    if (!applied)
        return neap_fail(error, "changelog '%s', partition %d, offset %" PRId64 ": %s",
                         restore->env->job->sources[record->source].topic, record->partition, record->offset,
                         error->message);
    restore->changelog_offsets[part->store] = record->offset;
    restore->records++;
    return true;
}

static bool save(neap_restore *restore, const json_t *metadata, int64_t time_ms, neap_error *error)
{
    char *label = neap_metadata_label(metadata, restore->env->job, restore->stores->state, restore->state_id,
                                      restore->changelog_offsets, time_ms);
    bool saved = neap_save_local_copy(restore->env, restore->stores->state, label, error);
    free(label);
    return saved;
}

bool neap_restore_save(neap_restore *restore, neap_error *error)
{
    return !restore->reading || save(restore, NULL, restore->trusted_since_ms, error);
}

static json_t *newest_marker(const neap_restore *restore)
{
    const json_t *checkpoint = restore->checkpoint;
    json_t *newest = NULL;
    for (int i = 0; i < restore->env->job->store_count; i++) {
        json_t *marker = restore->parts[i].marker;
        if (checkpoint && !neap_metadata_same_state(marker, checkpoint))
            continue;
        if (neap_metadata_sequence(marker) > neap_metadata_sequence(newest))
            newest = marker;
    }
    return newest;
}

/* A store that the job has just gained may have the name, and so the changelog, of another job's. */
static bool owns_changelogs(neap_restore *restore, const json_t *newest)
{
    for (int i = 0; i < restore->env->job->store_count; i++) {
        const json_t *marker = restore->parts[i].marker;
        if (!neap_metadata_same_state(marker, newest) && !owns_state(restore->env, marker))
            return false;
    }
    return true;
}

static bool check_markers(const neap_restore *restore, const json_t *expected, neap_error *error)
{
    const neap_job *job = restore->env->job;
    for (int i = 0; i < job->store_count; i++) {
        const json_t *marker = restore->parts[i].marker;
        if (neap_metadata_entry(expected, NEAP_FIELD_KEYS, job->stores[i].name) >= 0 &&
            (!neap_metadata_same_state(marker, expected) ||
             neap_metadata_sequence(marker) < neap_metadata_sequence(expected)))
            return explain_loss(restore, i, "is gone or was made again, though the checkpoint names it",
                                error);
    }
    return true;
}

static bool check_key_counts(const neap_restore *restore, neap_error *error)
{
    const neap_job *job = restore->env->job;
    for (int i = 0; i < job->store_count; i++) {
        int64_t expected =
            neap_metadata_entry(restore->parts[i].marker, NEAP_FIELD_KEYS, job->stores[i].name);
        int64_t found = neap_store_count(neap_state_store(restore->stores->state, i));
        if (expected < 0 || found == expected)
            continue;
        char problem[96];
        (void)snprintf(problem, sizeof problem, "gives %" PRId64 " keys where the checkpoint has %" PRId64,
                       found, expected);
        return explain_loss(restore, i, problem, error);
    }
    return true;
}

/* A store that comes back after a time away has its serdes only in its own marker, or on files in the label.
 */
static bool check_serdes(const neap_restore *restore, neap_error *error)
{
    const neap_job *job = restore->env->job;
    neap_state *state = restore->stores->state;
    json_t *label;
    bool fit = neap_metadata_parse(neap_state_label(state), &label, error);
    for (int i = 0; fit && i < job->store_count; i++) {
        const json_t *marker = restore->parts[i].marker;
        fit = neap_store_serdes_check(job, &job->stores[i], neap_state_store(state, i),
                                      marker ? marker : label, error);
    }
    json_decref(label);
    return fit;
}

/* The next restore may take this label for the marker of every store. */
static bool save_restored(neap_restore *restore, const json_t *newest, neap_error *error)
{
    const neap_job *job = restore->env->job;
    json_t *metadata = json_deep_copy(newest);
    for (int i = 0; metadata && i < job->store_count; i++)
        neap_metadata_copy_serdes(metadata, restore->parts[i].marker, job->stores[i].name);
    bool saved = save(restore, metadata, neap_clock_wall_ms(restore->env->clock), error);
    json_decref(metadata);
    return saved;
}

/* The first time, the local copy may be to blame, or a new owner may have been writing. But on files
 * the local copy is the only one, and stays. */
static neap_restore_result mismatch(neap_restore *restore, neap_error *error)
{
    if (restore->from_local_copy ? restore->env->system->short_changelogs
                                 : neap_stores_note_mismatch(restore->stores) > 1)
        return fail(restore, error);
    neap_log(NEAP_LOG_WARN, "%s: its state does not match its checkpoint, and is restored again",
             restore->name);
    return neap_state_wipe(restore->stores->state, error) ? NEAP_RESTORE_AGAIN : fail(restore, error);
}

static neap_restore_result finish(neap_restore *restore, int64_t *sequence)
{
    neap_env *env = restore->env;
    json_t *newest = newest_marker(restore);
    neap_error error;
    if (!owns_changelogs(restore, newest))
        return NEAP_RESTORE_FAILED;
    if (!check_markers(restore, restore->checkpoint, &error) || !check_markers(restore, newest, &error))
        return mismatch(restore, &error);

    if (newest)
        adopt_state_id(restore, newest);
    if (restore->records > 0 && !save_restored(restore, newest, &error))
        return fail(restore, &error);
    if (!check_key_counts(restore, &error))
        return mismatch(restore, &error);
    if (!check_serdes(restore, &error))
        return fail(restore, &error);

    neap_stores_note_restored(restore->stores, restore->state_id, newest, restore->changelog_offsets);
    /* The markers are the older if these stores come back after a time away. */
    bool newer = neap_metadata_sequence(newest) > neap_metadata_sequence(restore->checkpoint);
    *sequence = neap_metadata_sequence(newer ? newest : restore->checkpoint);
    if (restore->records > 0)
        neap_log(NEAP_LOG_INFO, "%s: restored %" PRId64 " changelog records in %" PRId64 " ms, %s",
                 restore->name, restore->records, neap_clock_monotonic_ms(env->clock) - restore->began_ms,
                 restore->from_local_copy ? "onto its local copy" : "from the start");
    return NEAP_RESTORE_DONE;
}

static void report_progress(neap_restore *restore)
{
    neap_env *env = restore->env;
    if (!neap_is_due(env, restore->report_at_ms))
        return;
    int64_t done = 0;
    int64_t total = 0;
    neap_restore_add_progress(restore, &done, &total);
    neap_log(NEAP_LOG_INFO, "%s: restoring, at %" PRId64 " of %" PRId64 " changelog offsets", restore->name,
             done, total);
    restore->report_at_ms = env->now_ms + PROGRESS_INTERVAL_MS;
    neap_wake_at(env, restore->report_at_ms);
}

static neap_restore_result advance_rewrite(neap_restore *restore, bool may_rewrite)
{
    neap_error error;
    neap_wake_at_once(restore->env);
    if (may_rewrite &&
        (!neap_state_rewrite_slice(restore->stores->state, &error) ||
         (neap_state_rewrite_bytes(restore->stores->state) == 0 && !begin_reading(restore, &error))))
        return fail(restore, &error);
    return NEAP_RESTORE_BUSY;
}

neap_restore_result neap_restore_advance(neap_restore *restore, bool may_rewrite, int64_t *sequence)
{
    neap_env *env = restore->env;
    if (!restore->reading)
        return advance_rewrite(restore, may_rewrite);
    bool caught_up = true;
    for (int i = 0; i < env->job->store_count; i++) {
        store_restore *part = &restore->parts[i];
        neap_error error;
        neap_replay_result result = neap_replay_poll(env, &part->replay, false, apply_change, part, &error);
        if (result != NEAP_REPLAY_OK)
            return result == NEAP_REPLAY_GAP ? NEAP_RESTORE_AGAIN : fail(restore, &error);
        if (part->replay.caught_up)
            neap_replay_close(env, &part->replay);
        caught_up &= !part->replay.reader;
    }
    if (caught_up)
        return finish(restore, sequence);
    report_progress(restore);
    return NEAP_RESTORE_BUSY;
}

void neap_restore_add_progress(const neap_restore *restore, int64_t *done, int64_t *total)
{
    for (int i = 0; restore->active && i < restore->env->job->store_count; i++)
        neap_replay_add_progress(&restore->parts[i].replay, done, total);
}

void neap_restore_end(neap_restore *restore)
{
    for (int i = 0; restore->active && i < restore->env->job->store_count; i++) {
        neap_replay_close(restore->env, &restore->parts[i].replay);
        json_decref(restore->parts[i].marker);
    }
    json_decref(restore->checkpoint);
    free(restore->parts);
    free(restore->changelog_offsets);
    *restore = (neap_restore){0};
}
