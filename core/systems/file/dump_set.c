#include "dump_set.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

#include "neap/log.h"

#define PAUSE_MS 500     /* A live pipe that is silent for this long has shown its partitions. */
#define PATIENCE_MS 5000 /* So has one that has given lines for this long. */
#define TELLING_KEYS 12  /* So many keys do not fit a count by chance. */

#define EACH_DUMP(set, source)                                                                               \
    for (neap_dump_source * (source) = (set)->each; (source) < (set)->each + (set)->job->source_count;       \
         (source)++)                                                                                         \
        if ((source)->dump)

static const neap_stream *stream_of(const neap_dump_set *set, const neap_dump_source *source)
{
    return &set->job->sources[source - set->each];
}

/* 0 unless a run has committed an offset in one of them. */
static int32_t count_parts(const neap_file_checkpoint *checkpoint, neap_part_kind kind, const char *id)
{
    int32_t count = 0;
    for (const neap_part *part = checkpoint->parts; part; part = part->next)
        if (part->kind == kind && strcmp(part->id, id) == 0 && part->partition >= count) {
            count = part->partition + 1;
        }
    for (const neap_part *part = checkpoint->parts; part; part = part->next)
        if (part->kind == kind && strcmp(part->id, id) == 0 && part->offset >= 0)
            return count;
    return 0;
}

bool neap_dump_set_open(neap_dump_set *set, const neap_job *job, const neap_files_options *options,
                        const neap_file_checkpoint *checkpoint, neap_error *error)
{
    *set = (neap_dump_set){job, neap_alloc((size_t)job->source_count, sizeof *set->each), false};
    for (int i = 0; i < job->source_count; i++) {
        const neap_stream *stream = &job->sources[i];
        neap_dump_source *source = &set->each[i];
        const char *path = NULL;
        for (size_t j = 0; j < options->input_count && !neap_stream_is_internal(stream); j++)
            if (strcmp(options->inputs[j].id, stream->id) == 0) {
                path = options->inputs[j].path;
                source->file_count++;
            }
        bool is_input = stream->role == NEAP_STREAM_INPUT;
        /* State that was built from a file as one partition goes on only that way. */
        bool is_dump = options->input_format == NEAP_FORMAT_KCAT && source->file_count == 1 &&
                       (is_input ? count_parts(checkpoint, NEAP_PART_INPUT, stream->id) == 0
                                 : stream->role == NEAP_STREAM_TABLE);
        source->last_count = is_input ? count_parts(checkpoint, NEAP_PART_DUMP, stream->id) : 0;
        if (source->last_count > 0 && path && !is_dump)
            return neap_fail(error,
                             "the last run read '%s' from one dump; give it one again, with --input-format "
                             "kcat, or use another --state-dir",
                             stream->id);
        if (is_dump &&
            !neap_dump_open(source->dump = neap_alloc(1, sizeof *source->dump), path, stream, options, error))
            return false;
    }
    return true;
}

void neap_dump_set_close(neap_dump_set *set)
{
    if (!set->each)
        return;
    EACH_DUMP (set, source) {
        neap_dump_close(source->dump);
        free(source->dump);
    }
    free(set->each);
}

static bool scan_slices(neap_dump_set *set, neap_error *error)
{
    set->has_backlog = false;
    EACH_DUMP (set, source) {
        neap_line_result result = source->dump->ended ? NEAP_LINE_END : neap_dump_scan(source->dump, error);
        if (result == NEAP_LINE_FAULT)
            return false;
        set->has_backlog = set->has_backlog || result == NEAP_LINE_READY;
    }
    return true;
}

static bool is_interrupted(const neap_files_options *options, neap_error *error)
{
    return options->interrupted && *options->interrupted &&
           !neap_fail(error, "interrupted while reading a dump");
}

/* All pipes are read together, since one program may be writing several. */
static bool scan_all(neap_dump_set *set, const neap_files_options *options, neap_error *error)
{
    struct pollfd *pipes = neap_alloc((size_t)set->job->source_count, sizeof *pipes);
    int64_t began_us = neap_real_us();
    bool scanned, told = false, paused = false;
    while ((scanned = !is_interrupted(options, error) && scan_slices(set, error))) {
        nfds_t count = 0;
        bool late = neap_real_us() - began_us > (int64_t)PATIENCE_MS * 1000;
        const neap_dump *awaited = NULL;
        EACH_DUMP (set, source) {
            const neap_dump *dump = source->dump;
            if (dump->pipe >= 0 && !dump->ended)
                pipes[count++] = (struct pollfd){.fd = dump->pipe, .events = POLLIN};
            bool known = options->partitions > 0 || source->last_count > 0 ||
                         (dump->partition_count > 0 && (paused || late));
            if (!dump->ended && (!options->follow || (dump->pipe >= 0 ? !known : set->has_backlog)))
                awaited = dump;
        }
        if (!awaited)
            break;
        if (late && !told && awaited->pipe >= 0) {
            told = true;
            neap_log(NEAP_LOG_INFO,
                     "waiting for the %s of %s, to learn its partitions. For a pipe that does not end, give "
                     "--until never and --partitions N",
                     options->follow ? "first line" : "end", awaited->file.name);
        }
        paused = !set->has_backlog && poll(pipes, count, PAUSE_MS) == 0;
    }
    free(pipes);
    return scanned;
}

static int count_keys(const neap_dump *dump)
{
    return __builtin_popcountll(dump->key_bits);
}

static bool keys_fit(const neap_dump *dump, int32_t count)
{
    return count >= dump->partition_count && count <= NEAP_DUMP_COUNTS && !dump->ruled_out[count];
}

/* The count at which `partition_by` sends the most keys to where the dumps have them. */
static int32_t best_fit(const neap_dump_set *set, int32_t least)
{
    int32_t best = least;
    int most = 0;
    for (int32_t count = least; count <= NEAP_DUMP_COUNTS; count++) {
        int keys = 0;
        EACH_DUMP (set, source)
            keys += source->dump->numbered && keys_fit(source->dump, count) ? count_keys(source->dump) : 0;
        if (keys > most) {
            most = keys;
            best = count;
        }
    }
    return best;
}

static int32_t common_count(const neap_dump_set *set)
{
    const neap_job *job = set->job;
    int32_t seen = 1, last = 0;
    int given = 0;
    for (const neap_dump_source *source = set->each; source < set->each + job->source_count; source++) {
        if (source->file_count == 0 || stream_of(set, source)->role == NEAP_STREAM_GLOBAL_TABLE)
            continue;
        given++;
        int32_t own = source->dump ? source->dump->partition_count : source->file_count;
        seen = own > seen ? own : seen;
        last = source->last_count > last ? source->last_count : last;
    }
    if (last > 0)
        return last;
    bool keys_must_meet = given > 1 && job->sources[job->input_count - 1].role == NEAP_STREAM_REPARTITION;
    return keys_must_meet ? best_fit(set, seen) : seen;
}

/* An input has the common count, unless its keys show that its topic had fewer partitions. */
static int32_t count_input(const neap_dump_source *source, int32_t common)
{
    const neap_dump *dump = source->dump;
    if (source->last_count > 0)
        return source->last_count > dump->partition_count ? source->last_count : dump->partition_count;
    if (dump->partition_count > common || (dump->partition_count > 0 && !dump->numbered))
        return dump->partition_count;
    if (dump->partition_count > 1 && count_keys(dump) >= TELLING_KEYS && !keys_fit(dump, common))
        for (int32_t count = dump->partition_count; count < common; count++)
            if (keys_fit(dump, count))
                return count;
    return common;
}

/* Whether each task is sure to find its keys in its own partition of the table. */
static bool lines_up(const neap_dump_set *set, const neap_dump_source *table, int32_t tasks, bool stated)
{
    for (const neap_dump_source *source = set->each; source < set->each + set->job->source_count; source++) {
        const neap_dump *dump = source->dump;
        if (source != table && (source->file_count == 0 || stream_of(set, source)->role != NEAP_STREAM_INPUT))
            continue;
        if (!dump || (dump->partition_count > 0 && !dump->numbered))
            return false;
        /* More may come of a dump that is followed, in any partition. */
        if (!stated && (!dump->ended || (dump->partition_count != tasks && !keys_fit(dump, tasks))))
            return false;
    }
    return true;
}

static bool check_counts(const neap_dump_set *set, const char *remedy, neap_error *error)
{
    EACH_DUMP (set, source) {
        const neap_dump *dump = source->dump;
        if (dump->partition_count > source->partition_count)
            return neap_fail(error,
                             "%s has a record of partition %" PRId32 ", but this run gives '%s' %" PRId32
                             " partition%s; %s",
                             dump->file.name, dump->partition_count - 1, stream_of(set, source)->id,
                             source->partition_count, source->partition_count == 1 ? "" : "s", remedy);
    }
    return true;
}

bool neap_dump_set_count(neap_dump_set *set, const neap_files_options *options, neap_error *error)
{
    if (!scan_all(set, options, error))
        return false;
    int32_t stated = options->partitions, common = stated ? stated : common_count(set), tasks = 0;
    for (neap_dump_source *source = set->each; source < set->each + set->job->input_count; source++) {
        source->partition_count = !source->dump ? source->file_count
                                  : stated      ? stated
                                                : count_input(source, common);
        tasks = source->partition_count > tasks ? source->partition_count : tasks;
        if (source->dump && source->last_count > 0 && source->last_count != source->partition_count &&
            set->job->store_count > 0)
            return neap_fail(error,
                             "the state was built from %" PRId32
                             " partitions of '%s', and %s now has %" PRId32
                             "; start over with another --state-dir, and give the topic's count with "
                             "--partitions N",
                             source->last_count, stream_of(set, source)->id, source->dump->file.name,
                             source->partition_count);
    }
    bool merged = false;
    EACH_DUMP (set, source) {
        if (stream_of(set, source)->role != NEAP_STREAM_TABLE)
            continue;
        source->partition_count = tasks;
        if (lines_up(set, source, tasks, stated))
            continue;
        if (source->dump->partition_count > 1)
            neap_log(NEAP_LOG_INFO,
                     "table '%s' may be partitioned unlike the inputs, so every task reads all of it",
                     stream_of(set, source)->id);
        merged = true;
        if (!neap_dump_merge(source->dump, error))
            return false;
    }
    return (!merged || scan_all(set, options, error)) &&
           (tasks == 0 || check_counts(set, "raise --partitions", error));
}

bool neap_dump_set_poll(neap_dump_set *set, neap_file_watch *watch, neap_error *error)
{
    if (!scan_slices(set, error) || !check_counts(set, "give the topic's count with --partitions N", error))
        return false;
    EACH_DUMP (set, source) {
        const neap_dump *dump = source->dump;
        if (!dump->ended)
            neap_file_watch_arm(watch, dump->pipe >= 0 ? &(neap_lines){.descriptor = dump->pipe}
                                                       : &dump->file.lines);
    }
    return true;
}
