#include "input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "disk.h"
#include "neap/json_text.h"
#include "neap/log.h"
#include "neap/text.h"

#define MILESTONE_RECORDS 1024

static int open_for_reading(const char *path, bool follow)
{
    if (strcmp(path, "-") == 0)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    /* Holding a named pipe's other end too lets writers come and go. A shell's <(...) must still end. */
    struct stat status;
    bool named_pipe = lstat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    return open(path, (follow && named_pipe ? O_RDWR : O_RDONLY) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool neap_file_input_open(neap_file_input *input, const char *path, const neap_stream *stream,
                          const neap_files_options *options, neap_error *error)
{
    input->is_standard = strcmp(path, "-") == 0;
    input->last_partition = -1;
    input->is_table = stream->role != NEAP_STREAM_INPUT;
    input->name = neap_strdup(input->is_standard ? "standard input" : path);
    /* Bare values have no keys, and a table is nothing without them. */
    bool needs_keys = input->is_table && options->input_format == NEAP_FORMAT_VALUES;
    neap_line_parser_init(&input->parser, needs_keys ? NEAP_FORMAT_RECORDS : options->input_format, stream);

    int descriptor = open_for_reading(path, options->follow);
    bool opened = descriptor >= 0 && fstat(descriptor, &input->identity) == 0;
    bool seekable = opened && S_ISREG(input->identity.st_mode) && lseek(descriptor, 0, SEEK_CUR) == 0;
    neap_lines_init(&input->lines, descriptor, seekable, options->follow);
    if (!opened)
        return neap_fail(error, "cannot read %s, given for '%s': %s", input->name, stream->id,
                         strerror(errno));
    if (S_ISDIR(input->identity.st_mode))
        return neap_fail(error, "%s, given for '%s', is a folder; repeat --input %s=FILE for each file in it",
                         input->name, stream->id, stream->id);
    return true;
}

void neap_file_input_close(neap_file_input *input)
{
    if (input->lines.descriptor >= 0)
        close(input->lines.descriptor);
    neap_lines_free(&input->lines);
    neap_line_parser_free(&input->parser);
    free(input->name);
}

int neap_file_input_read_copy(neap_file_input *input, int copy)
{
    int original = input->lines.descriptor;
    neap_lines_init(&input->lines, copy, true, true);
    return original;
}

static bool refuse_other_file(const neap_file_input *input, const char *difference, neap_error *error)
{
    return neap_fail(error,
                     "%s %s: the checkpoint is %" PRId64 " records into partition %" PRId32 " of '%s'. Give "
                     "the same data again, with anything new at its end, or use another --state-dir",
                     input->name, difference, input->part->offset, input->part->partition, input->part->id);
}

static neap_line_result fault_at(const neap_file_input *input, int64_t line, neap_error *error)
{
    neap_error_set(error, "%s:%" PRId64 ": %s", input->name, line, error->message);
    return NEAP_LINE_FAULT;
}

/* Judges a file by its `first` line, which `lines` has just given, and by what was read with it. Zero bytes
 * in one line among others make only that line a bad record. */
static bool check_text(const neap_file_input *input, const neap_lines *lines, neap_bytes first,
                       neap_error *error)
{
    neap_buffer rest = {0};
    neap_lines_preview(lines, &rest);
    neap_bytes sample = rest.size > 0 ? neap_buffer_bytes(&rest) : first;
    bool binary = (memchr(first.data, 0, first.size) || neap_utf8_prefix(first) < first.size) &&
                  memchr(sample.data, 0, sample.size);
    neap_buffer_free(&rest);
    if (binary &&
        (input->parser.format != NEAP_FORMAT_VALUES || input->parser.value_form != NEAP_FORM_MSGPACK))
        neap_error_set(
            error,
            "the file is not text: it has zero bytes. Give one record to a line, in UTF-8. If it "
            "is UTF-16 with no byte order mark, convert it with `iconv -f UTF-16LE -t UTF-8` (or UTF-16BE)");
    else if (lines->mark.mid_line && lines->mark.line == 1 && memchr(first.data, '\r', first.size))
        neap_error_set(error, "its lines end in a carriage return alone; convert it with tr '\\r' '\\n'");
    else
        return true;
    (void)fault_at(input, lines->mark.line, error);
    return false;
}

bool neap_file_input_resume(neap_file_input *input, neap_part *part, neap_error *error)
{
    input->part = part;
    input->first_checksum = part->progress.first_checksum;
    uint64_t fingerprint;
    if (!input->lines.seekable || part->progress.byte == 0)
        return true;
    if (!neap_disk_fingerprint(input->lines.descriptor, part->progress.byte, &fingerprint))
        return refuse_other_file(input, "has shrunk since the last run", error);
    if (fingerprint != part->progress.fingerprint)
        return refuse_other_file(input, "was replaced or edited since the last run", error);

    /* The reader will not see the first line, and an older Neap may have accepted what this one cannot read.
     */
    neap_lines start = {.descriptor = input->lines.descriptor, .seekable = true};
    neap_bytes first;
    bool readable =
        neap_lines_next(&start, &first, error) != NEAP_LINE_READY || check_text(input, &start, first, error);
    neap_lines_free(&start);
    return readable;
}

/* The last known place that is not past `offset`. */
static neap_milestone nearest(const neap_file_input *input, int64_t offset)
{
    neap_milestone best = {0};
    const neap_part *part = input->part;
    if (part && part->progress.byte > 0 && part->offset <= offset)
        best = (neap_milestone){part->offset,
                                {part->progress.byte, part->progress.line, part->progress.mid_line}};
    for (size_t i = 0; i <= NEAP_INPUT_MILESTONES; i++) {
        neap_milestone known = i < NEAP_INPUT_MILESTONES ? input->milestones[i] : input->next;
        if (known.offset <= offset && known.offset > best.offset)
            best = known;
    }
    return best;
}

bool neap_file_input_commit(neap_file_input *input, int64_t offset, neap_error *error)
{
    neap_part *part = input->part;
    if (offset == part->offset)
        return true;
    neap_milestone place = {0};
    if (input->lines.seekable) {
        /* The reader may be further on, so a second one walks to the very line. */
        place = nearest(input, offset);
        neap_lines scout = {.descriptor = input->lines.descriptor, .seekable = true, .mark = place.mark};
        for (neap_bytes line;
             place.offset < offset && neap_lines_next(&scout, &line, error) == NEAP_LINE_READY;)
            place = (neap_milestone){place.offset + 1, scout.mark};
        neap_lines_free(&scout);
    }
    neap_line_mark mark = place.offset == offset ? place.mark : (neap_line_mark){0};
    int64_t seen = input->next.offset > part->progress.reached ? input->next.offset : part->progress.reached;
    neap_file_progress progress = {.byte = mark.byte,
                                   .line = mark.line,
                                   .mid_line = mark.mid_line,
                                   .reached =
                                       seen < offset ? seen : offset, /* A script may start past the end. */
                                   .first_checksum = input->first_checksum};
    return neap_part_record_progress(part, input->lines.descriptor, progress) ||
           neap_fail(error, "%s shrank while it was being read", input->name);
}

/* Editors save by replacing a file. If the new one starts as the old one did, reading goes on in it. */
static bool check_followed_file(neap_file_input *input, bool *reopened, neap_error *error)
{
    int64_t length = neap_lines_bytes_read(&input->lines);
    struct stat now;
    if (fstat(input->lines.descriptor, &now) == 0 && now.st_size < length)
        return neap_fail(error, "%s shrank while it was being followed; only append to an input",
                         input->name);
    if (input->is_standard || stat(input->name, &now) != 0 || neap_disk_same_file(&now, &input->identity))
        return true;

    int descriptor = open_for_reading(input->name, false);
    if (descriptor < 0)
        return true;
    uint64_t before, after;
    if (!neap_disk_fingerprint(input->lines.descriptor, length, &before) ||
        !neap_disk_fingerprint(descriptor, length, &after) || before != after) {
        close(descriptor);
        return neap_fail(
            error,
            "%s was replaced by other data while it was being followed; only append to an input, "
            "or pipe in `tail -F`",
            input->name);
    }
    (void)dup3(descriptor, input->lines.descriptor, O_CLOEXEC);
    close(descriptor);
    input->identity = now;
    *reopened = true;
    return true;
}

/* Makes `line` that of the next record. */
static neap_line_result fetch_line(neap_file_input *input, neap_error *error)
{
    if (input->line.data)
        return NEAP_LINE_READY;
    neap_bytes line;
    neap_line_result result;
    bool reopened;
    do {
        reopened = false;
        result = neap_lines_next(&input->lines, &line, error);
        if (result == NEAP_LINE_FAULT)
            return fault_at(input, input->lines.mark.line + 1, error);
        if (result == NEAP_LINE_PENDING && input->lines.seekable &&
            !check_followed_file(input, &reopened, error))
            return NEAP_LINE_FAULT;
    } while (reopened);
    if (result != NEAP_LINE_READY)
        return result;

    if (input->next.offset == 0) {
        if (!check_text(input, &input->lines, line, error))
            return NEAP_LINE_FAULT;
        input->first_checksum = neap_checksum(line);
        if (input->part && input->part->progress.reached > 0 &&
            input->first_checksum != input->part->progress.first_checksum) {
            (void)refuse_other_file(input, "does not start as it did in the last run", error);
            return NEAP_LINE_FAULT;
        }
    }
    input->line = line;
    return NEAP_LINE_READY;
}

void neap_file_input_advance(neap_file_input *input)
{
    input->line = NEAP_NIL;
    input->next = (neap_milestone){input->next.offset + 1, input->lines.mark};
    if (input->wanted < input->next.offset)
        input->wanted = input->next.offset;
    if (input->next.offset % MILESTONE_RECORDS == 0)
        input->milestones[input->next.offset / MILESTONE_RECORDS % NEAP_INPUT_MILESTONES] = input->next;
}

static neap_line_result reach_wanted(neap_file_input *input, neap_error *error)
{
    while (input->next.offset < input->wanted) {
        neap_line_result result = fetch_line(input, error);
        if (result != NEAP_LINE_READY)
            return result;
        neap_file_input_advance(input);
    }
    return NEAP_LINE_READY;
}

bool neap_file_input_seek(neap_file_input *input, int64_t offset, neap_error *error)
{
    if (!input->lines.seekable) {
        if (offset < input->next.offset)
            return neap_fail(error,
                             "cannot go back to record %" PRId64 " of %s, which is not a file; save the "
                             "data to a file and read that",
                             offset, input->name);
        input->wanted = offset == NEAP_UNKNOWN_END ? input->next.offset : offset;
        return true;
    }
    input->next = nearest(input, offset);
    input->line = NEAP_NIL;
    input->wanted = offset;
    neap_lines_seek(&input->lines, input->next.mark);
    if (reach_wanted(input, error) == NEAP_LINE_FAULT)
        return false;
    if (offset == NEAP_UNKNOWN_END)
        input->wanted = input->next.offset;
    return true;
}

static bool refuse_array(neap_error *error)
{
    return neap_fail(error, "the file is one JSON array, not one record to a line; convert it with "
                            "`jq -c '.[]'`, or if the array is one value, use --input-format records");
}

/* Read line by line, such files would give a heap of undecodable records, or one wrong one. */
static bool check_first_line(neap_file_input *input, neap_error *error)
{
    bool values = input->parser.format == NEAP_FORMAT_VALUES;
    if (values && input->parser.value_form != NEAP_FORM_JSON)
        return true;
    if (neap_json_lists_objects(input->line)) {
        input->lone_array = true;
        return (values && (!input->lines.seekable || neap_lines_ahead(&input->lines) > 0)) ||
               refuse_array(error);
    }

    neap_buffer text = {0};
    neap_buffer_append(&text, input->line.data, input->line.size);
    neap_buffer_append_byte(&text, '\n');
    neap_lines_preview(&input->lines, &text);
    bool spans_lines = neap_json_spans_lines(neap_buffer_bytes(&text));
    neap_json_cursor start = neap_json_cursor_of(input->line);
    bool is_array = neap_json_peek(&start) == '[';
    neap_buffer_free(&text);
    if (!spans_lines)
        return true;
    if (is_array)
        return neap_fail(error, "the file is a JSON array spread over several lines, not one record to a "
                                "line; convert it with `jq -c '.[]'`");
    return neap_fail(error, "the file is pretty-printed JSON, with one document spread over several lines; "
                            "put each on one line with `jq -c .`");
}

neap_line_result neap_file_input_read_line(neap_file_input *input, neap_error *error)
{
    neap_line_result result = reach_wanted(input, error);
    if (result == NEAP_LINE_READY)
        result = fetch_line(input, error);
    if (result == NEAP_LINE_END && input->part && input->next.offset < input->part->progress.reached) {
        (void)refuse_other_file(input, "is shorter than in the last run", error);
        return NEAP_LINE_FAULT;
    }
    /* Only now is it known that a pipe's first line was its last. */
    if (result == NEAP_LINE_END && input->lone_array && input->next.offset == 1 && !refuse_array(error))
        return fault_at(input, input->next.mark.line, error);
    if (result != NEAP_LINE_READY)
        return result;

    if (input->next.offset == 0 && !check_first_line(input, error))
        return fault_at(input, input->lines.mark.line, error);
    return NEAP_LINE_READY;
}

static void check_partition(neap_file_input *input)
{
    int32_t partition = input->parser.partition;
    if (partition < 0 || input->is_table || input->is_mixed)
        return;
    input->is_mixed = input->last_partition >= 0 && partition != input->last_partition;
    input->last_partition = partition;
    if (input->is_mixed)
        neap_log(
            NEAP_LOG_WARN,
            "%s holds several partitions, but is read as one, since --input is repeated or the state was "
            "built that way. To keep them apart, give one dump of the whole topic, and a new --state-dir",
            input->name);
}

neap_line_result neap_file_input_read(neap_file_input *input, neap_record *record, neap_error *error)
{
    neap_line_result result = neap_file_input_read_line(input, error);
    if (result != NEAP_LINE_READY)
        return result;
    if (!neap_line_parse(&input->parser, input->line, record, error)) {
        if (input->is_table && input->parser.format == NEAP_FORMAT_RECORDS)
            neap_error_set(error, "%s (a table's file always holds records, with keys)", error->message);
        return fault_at(input, input->lines.mark.line, error);
    }
    if (input->parser.format == NEAP_FORMAT_KCAT)
        check_partition(input);
    record->offset = input->next.offset;
    if (record->timestamp_is_local)
        record->timestamp_ms = neap_clock_wall_ms(&(neap_clock){0});
    return NEAP_LINE_READY;
}

int64_t neap_file_input_lag(const neap_file_input *input)
{
    const neap_lines *lines = &input->lines;
    int in_hand = input->line.data != NULL, ahead = neap_lines_ahead(lines);
    if (ahead < 0 || input->next.offset < input->wanted)
        return -1;
    /* A script may ask at every message, so only a followed file is measured again. */
    struct stat now = input->identity;
    if (ahead < 2 || !lines->seekable || input->next.offset == 0 ||
        (lines->follow && fstat(lines->descriptor, &now) != 0))
        return in_hand + ahead;
    int64_t estimate = (now.st_size - lines->mark.byte) / (input->next.mark.byte / input->next.offset + 1);
    return in_hand + (estimate > ahead ? estimate : ahead);
}
