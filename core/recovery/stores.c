#include "stores.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#define LEAST_RECORD_BYTES 256 /* About the size of the smallest marker. */

void neap_stores_init(neap_stores *stores, neap_env *env)
{
    *stores = (neap_stores){.env = env};
    stores->changelog_offsets = neap_alloc((size_t)env->job->store_count, sizeof(int64_t));
}

void neap_stores_free(neap_stores *stores)
{
    if (stores->state)
        neap_state_close(stores->state);
    json_decref(stores->metadata);
    free(stores->changelog_offsets);
}

static bool limit_values(const neap_stores *stores, neap_error *error)
{
    neap_env *env = stores->env;
    const neap_job *job = env->first_job;
    for (int i = 0; i < job->store_count; i++) {
        const neap_stream *changelog = &job->sources[job->stores[i].source];
        neap_destination *destination;
        if (env->io->destination(env->system, changelog, changelog->topic, &destination, error) != NEAP_FOUND)
            return false;
        if (destination->max_record_bytes < LEAST_RECORD_BYTES)
            return neap_fail(error,
                             "the changelog '%s' cannot hold a checkpoint; raise its max.message.bytes",
                             changelog->topic);
        neap_store_set_limit(neap_state_store(stores->state, i), destination->max_record_bytes);
    }
    return true;
}

static void set_metadata(neap_stores *stores, json_t *metadata)
{
    json_decref(stores->metadata);
    stores->metadata = json_incref(metadata);
}

bool neap_stores_open(neap_stores *stores, int32_t partition, neap_error *error)
{
    const neap_env *env = stores->env;
    set_metadata(stores, NULL);
    stores->unsaved = false;
    stores->spilled_bytes = 0;
    if (stores->state) /* A rewrite goes on through a restart of its task. */
        return (neap_state_rewrite_bytes(stores->state) > 0 || neap_state_revert(stores->state, error)) &&
               limit_values(stores, error);

    char *path = env->state_folder ? neap_format("%s/task-%d.mdb", env->state_folder, partition) : NULL;
    stores->state = (env->system->short_changelogs ? neap_state_open_sole : neap_state_open)(
        path, env->job->stores, env->job->store_count, env->clock, error);
    free(path);
    return stores->state && limit_values(stores, error);
}

int neap_stores_note_mismatch(neap_stores *stores)
{
    return ++stores->mismatches;
}

void neap_stores_note_restored(neap_stores *stores, const char *state_id, json_t *metadata,
                               const int64_t *changelog_offsets)
{
    (void)snprintf(stores->state_id, sizeof stores->state_id, "%s", state_id);
    set_metadata(stores, metadata);
    memcpy(stores->changelog_offsets, changelog_offsets,
           (size_t)stores->env->job->store_count * sizeof(int64_t));
    stores->mismatches = 0;
    stores->saved_at_ms = stores->env->now_ms;
}

void neap_stores_note_commit(neap_stores *stores, json_t *metadata, const neap_changes *changes)
{
    if (!stores->state)
        return;
    assert(neap_metadata_sequence(metadata) > neap_metadata_sequence(stores->metadata));
    for (int i = 0; i < stores->env->job->store_count; i++)
        stores->changelog_offsets[i] = changes[i].last_offset;
    set_metadata(stores, metadata);
    stores->unsaved = true;
}

void neap_stores_begin_provisional(neap_stores *stores)
{
    stores->provisional = true;
}

void neap_stores_end_provisional(neap_stores *stores, bool keep)
{
    stores->provisional = false;
    if (stores->state)
        (keep ? neap_state_accept : neap_state_undo)(stores->state);
}

void neap_stores_note_lost_read(neap_stores *stores, bool lost)
{
    stores->lost_read = lost;
}

void neap_stores_request_save(neap_stores *stores, bool shrink)
{
    if (stores->state && stores->save != NEAP_SAVE_AND_SHRINK)
        stores->save = shrink ? NEAP_SAVE_AND_SHRINK : NEAP_SAVE_WANTED;
}

void neap_stores_cancel_save(neap_stores *stores)
{
    stores->save = NEAP_SAVE_UNWANTED;
}

bool neap_save_local_copy(neap_env *env, neap_state *state, const char *label, neap_error *error)
{
    neap_env_note_saving(env, true);
    bool saved = neap_state_save(state, neap_bytes_of(label), error);
    neap_env_note_saving(env, false);
    return saved;
}

/* Returns whether there is more to do. A failure comes up again in the save itself. */
static bool save_slice(neap_stores *stores, size_t *budget)
{
    neap_error error;
    neap_env_note_saving(stores->env, true);
    bool written = neap_state_save_slice(stores->state, budget, &error);
    neap_env_note_saving(stores->env, false);
    return written && *budget == 0;
}

void neap_stores_save(neap_stores *stores, int64_t sequence, size_t *budget)
{
    neap_error error;
    bool saved = true;
    if (stores->unsaved && neap_stores_changed_bytes(stores) == 0) {
        assert(sequence == neap_metadata_sequence(stores->metadata)); /* Or it would pass the changelog. */
        if (save_slice(stores, budget))
            return;
        char *label = neap_metadata_label(stores->metadata, stores->env->job, stores->state, stores->state_id,
                                          stores->changelog_offsets,
                                          neap_metadata_number(stores->metadata, NEAP_FIELD_TIME));
        saved = neap_save_local_copy(stores->env, stores->state, label, &error);
        free(label);
        stores->unsaved = false;
        stores->saved_at_ms = stores->env->now_ms;
        stores->spilled_bytes = 0;
    }
    if (saved && stores->save == NEAP_SAVE_AND_SHRINK && neap_state_shrink(stores->state, &error) &&
        neap_stores_changed_bytes(stores) > 0)
        stores->spilled_bytes = neap_state_memory_bytes(stores->state);
    stores->save = NEAP_SAVE_UNWANTED;
}
