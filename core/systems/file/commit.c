/* Checkpoints. Outputs reach the disk first, so a checkpoint never names bytes that a crash could lose. */
#include "files.h"

#include <stdlib.h>

void neap_files_locate(neap_system *system, neap_location *locations, size_t count)
{
    file_system *files = (file_system *)system;
    /* After a failed write, memory may be ahead of the disk, and the job is stopping anyway. */
    if (files->write_failed)
        return;
    for (neap_location *location = locations; location < locations + count; location++) {
        const file_partition *found = &files->sources[location->source].partitions[location->partition];
        const neap_part *part = found->part;
        location->oldest = found->input ? 0 : part->oldest;
        location->end = found->input ? NEAP_UNKNOWN_END : part->end;
        location->checkpoint = part ? part->offset : NEAP_NO_OFFSET;
        location->metadata = part && part->note ? neap_strdup(part->note) : NULL;
        location->tombstone_retention_ms = NEAP_NEVER;
    }
    files->located = true;
}

static bool record_position(file_system *files, const neap_position *position, neap_error *error)
{
    file_partition *partition = &files->sources[position->source].partitions[position->partition];
    neap_part *part = partition->part;
    if (position->offset < 0)
        return true;
    free(part->note);
    part->note = position->metadata ? neap_strdup(position->metadata) : NULL;
    if (partition->input)
        return neap_file_input_commit(partition->input, position->offset, error);

    if (position->offset < part->oldest)
        return neap_fail(error, "cannot checkpoint so far behind what was read of '%s'", part->id);
    part->offset = position->offset;
    neap_file_queue_drop_before(&partition->queue, position->offset);
    return true;
}

static void record_changes(file_system *files, neap_changes *changes)
{
    neap_file_queue *queue = &files->sources[changes->source].partitions[changes->partition].queue;
    neap_file_queue_drop_before(queue, queue->part->end);
    neap_record record = {0};
    for (neap_bytes pairs = changes->pairs; neap_pairs_next(&pairs, &record.key, &record.value);)
        neap_file_queue_append(queue, &record);
    changes->last_offset = queue->part->end - 1;
}

static bool record_commit(file_system *files, neap_commit *commit, neap_error *error)
{
    bool durable = files->state_folder != NULL;
    for (neap_file_output *output = files->outputs; output; output = output->next)
        if (commit->position_count > 0 ? !neap_file_output_commit(output, durable, error)
                                       : !neap_file_output_flush(output, error))
            return false;
    if (commit->position_count == 0)
        return true;

    for (size_t i = 0; i < commit->position_count; i++)
        if (!record_position(files, &commit->positions[i], error))
            return false;
    for (size_t i = 0; i < commit->changes_count; i++)
        record_changes(files, &commit->changes[i]);
    for (file_source *source = files->sources; source < files->sources + files->source_count; source++)
        for (int32_t i = 0; i < source->partition_count; i++)
            if (source->partitions[i].role == NEAP_STREAM_REPARTITION)
                source->partitions[i].committed_end = source->partitions[i].part->end;
    return !durable || neap_checkpoint_save(&files->checkpoint, files->state_folder, error);
}

void neap_files_commit(neap_system *system, neap_commit *commit)
{
    file_system *files = (file_system *)system;
    neap_error error;
    if (!files->write_failed && !record_commit(files, commit, &error))
        neap_files_fail_write(files, &error);
    files->commit_ended = true;
    files->commit_failed = files->write_failed;
}

void neap_files_abort(neap_system *system)
{
    file_system *files = (file_system *)system;
    /* Commits of single tasks mark no point in the output to which all of them could go back. */
    if (!system->commits_cover_output || files->write_failed)
        return;
    neap_error error;
    for (neap_file_output *output = files->outputs; output; output = output->next)
        if (!neap_file_output_rewind(output, &error))
            neap_files_fail_write(files, &error);
    for (file_source *source = files->sources; source < files->sources + files->source_count; source++)
        for (int32_t i = 0; i < source->partition_count; i++)
            if (source->partitions[i].role == NEAP_STREAM_REPARTITION)
                neap_file_queue_drop_from(&source->partitions[i].queue, source->partitions[i].committed_end);
}
