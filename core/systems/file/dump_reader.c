#include "dump_reader.h"

#include <inttypes.h>

#include "disk.h"

void neap_dump_reader_init(neap_dump_reader *reader, neap_dump *dump, int32_t partition)
{
    const neap_line_parser *model = &dump->file.parser;
    *reader = (neap_dump_reader){
        .dump = dump,
        .partition = dump->merged ? 0 : partition,
        .parser = {.format = model->format, .key_form = model->key_form, .value_form = model->value_form}};
    neap_lines_init(&reader->lines, dump->file.lines.descriptor, true, true);
}

void neap_dump_reader_free(neap_dump_reader *reader)
{
    neap_lines_free(&reader->lines);
    neap_line_parser_free(&reader->parser);
}

static const neap_dump_partition *scanned(const neap_dump_reader *reader)
{
    return neap_dump_partition_at(reader->dump, reader->partition);
}

/* The first extent that ends after both this byte and this offset; else the last. There must be one. */
static const neap_dump_extent *find_extent(const neap_dump_partition *own, int64_t byte, int64_t offset)
{
    size_t low = 0, high = own->extent_count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (own->extents[middle].end_byte > byte && own->extents[middle + 1].offset > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return &own->extents[low];
}

static void go_to(neap_dump_reader *reader, neap_dump_extent extent)
{
    reader->next = (neap_dump_cursor){extent.start, extent.offset, extent.count};
    reader->end_byte = extent.end_byte;
    reader->line = NEAP_NIL;
    reader->last_partition = reader->partition;
    neap_lines_seek(&reader->lines, extent.start);
}

static neap_line_result fault_at(const neap_dump_reader *reader, int64_t line, neap_error *error)
{
    neap_error_set(error, "%s:%" PRId64 ": %s", reader->dump->file.name, line, error->message);
    return NEAP_LINE_FAULT;
}

/* Makes `line` that of the next record. */
static neap_line_result fetch_line(neap_dump_reader *reader, neap_error *error)
{
    const neap_dump_partition *own = scanned(reader);
    if (reader->next.count == own->count)
        return reader->dump->ended ? NEAP_LINE_END : NEAP_LINE_PENDING;
    if (!reader->dump->file.lines.follow)
        neap_lines_stop_following(&reader->lines);
    while (!reader->line.data) {
        int64_t byte = reader->lines.mark.byte;
        if (byte >= reader->end_byte) {
            neap_dump_extent next = *find_extent(own, byte, -1);
            if (next.start.byte > byte)
                go_to(reader, next);
            reader->end_byte = next.end_byte;
        }
        neap_bytes line;
        neap_line_result result = neap_lines_next(&reader->lines, &line, error);
        if (result != NEAP_LINE_READY && result != NEAP_LINE_FAULT)
            neap_error_set(error, "the file was changed while it was being read");
        if (result != NEAP_LINE_READY)
            return fault_at(reader, reader->lines.mark.line + 1, error);
        int64_t offset;
        if (!neap_dump_place(reader->dump, &reader->parser, line, &reader->last_partition, &offset, error))
            return fault_at(reader, reader->lines.mark.line, error);
        if (reader->last_partition == reader->partition) {
            reader->line = line;
            reader->line_offset = offset > reader->next.offset ? offset : reader->next.offset;
        }
    }
    return NEAP_LINE_READY;
}

void neap_dump_reader_advance(neap_dump_reader *reader)
{
    reader->line = NEAP_NIL;
    reader->next = (neap_dump_cursor){reader->lines.mark, reader->line_offset + 1, reader->next.count + 1};
    if (reader->wanted < reader->next.offset)
        reader->wanted = reader->next.offset;
}

static neap_line_result reach_wanted(neap_dump_reader *reader, neap_error *error)
{
    neap_line_result result;
    while ((result = fetch_line(reader, error)) == NEAP_LINE_READY && reader->line_offset < reader->wanted)
        neap_dump_reader_advance(reader);
    return result;
}

/* To the last known place that is not past `offset`, or else the first that is left. */
static void go_near(neap_dump_reader *reader, int64_t offset)
{
    const neap_dump_partition *own = scanned(reader);
    go_to(reader, own->extent_count > 0 ? *find_extent(own, -1, offset)
                                        : (neap_dump_extent){.offset = own->end_offset, .count = own->count});
}

int64_t neap_dump_reader_oldest(const neap_dump_reader *reader)
{
    int64_t first = scanned(reader)->first_offset, committed = reader->part ? reader->part->offset : -1;
    return committed >= 0 && committed < first ? committed : first;
}

bool neap_dump_reader_seek(neap_dump_reader *reader, int64_t offset, neap_error *error)
{
    if (offset == NEAP_UNKNOWN_END)
        offset = reader->dump->pipe >= 0 ? reader->next.offset : scanned(reader)->end_offset;
    go_near(reader, offset);
    reader->wanted = offset;
    if (reader->next.offset > offset)
        return neap_fail(error,
                         "cannot go back to offset %" PRId64 " of %s, which is not a file; save the data to "
                         "a file and read that",
                         offset, reader->dump->file.name);
    return reach_wanted(reader, error) != NEAP_LINE_FAULT;
}

/* Of what Kafka stores. The line itself also names the broker that served it. */
static uint64_t checksum_of(neap_line_parser *parser, neap_bytes line)
{
    neap_record record;
    neap_error ignored;
    if (!neap_line_parse(parser, line, &record, &ignored))
        return 0;
    uint64_t time = record.timestamp_is_local ? 0 : (uint64_t)record.timestamp_ms;
    return (neap_checksum(record.key) * 31 + neap_checksum(record.value)) * 31 + time;
}

/* Finds the last record before `offset`, with a second reader, since the first may be further on. `after` is
 * zeroed if that record is not in the extent where `offset - 1` would be. */
static bool find_record_before(const neap_dump_reader *reader, int64_t offset, neap_dump_cursor *after,
                               uint64_t *checksum, neap_error *error)
{
    neap_dump_reader scout;
    neap_dump_reader_init(&scout, reader->dump, reader->partition);
    go_near(&scout, offset - 1);
    neap_line_result result = NEAP_LINE_READY;
    neap_buffer last = {0};
    *after = (neap_dump_cursor){0};
    while (scout.next.offset < offset && (result = fetch_line(&scout, error)) == NEAP_LINE_READY &&
           scout.line_offset < offset) {
        last.size = 0;
        neap_buffer_append(&last, scout.line.data, scout.line.size);
        neap_dump_reader_advance(&scout);
        *after = scout.next;
    }
    *checksum = checksum_of(&scout.parser, neap_buffer_bytes(&last));
    neap_buffer_free(&last);
    neap_dump_reader_free(&scout);
    return result != NEAP_LINE_FAULT;
}

static bool check_checkpoint(neap_dump_reader *reader, neap_error *error)
{
    const neap_dump *dump = reader->dump;
    neap_file_progress known = reader->part->progress;
    if (scanned(reader)->end_offset < known.reached && dump->pipe >= 0 && !dump->ended)
        return true;
    reader->unchecked = false;
    neap_dump_cursor after;
    uint64_t checksum;
    if (!find_record_before(reader, known.reached, &after, &checksum, error))
        return false;
    return (after.offset == known.reached && checksum == known.fingerprint) ||
           neap_fail(
               error,
               "%s %s at offset %" PRId64 " of partition %" PRId32 ", where the last run stopped in "
               "'%s'. Give the same dump again or a later one of that topic, or use another --state-dir",
               dump->file.name, after.offset == known.reached ? "has another record" : "has no record",
               known.reached - 1, reader->partition, reader->part->id);
}

bool neap_dump_reader_resume(neap_dump_reader *reader, neap_part *part, neap_error *error)
{
    reader->part = part;
    reader->unchecked = part->progress.reached > 0;
    return !reader->unchecked || check_checkpoint(reader, error);
}

bool neap_dump_reader_commit(neap_dump_reader *reader, int64_t offset, neap_error *error)
{
    if (offset == reader->part->offset || reader->unchecked)
        return true;
    neap_dump_cursor after;
    uint64_t checksum;
    if (!find_record_before(reader, offset, &after, &checksum, error))
        return false;
    if (after.count == 0)
        return true;
    neap_dump_release(reader->dump, reader->partition,
                      &(neap_dump_extent){after.mark, 0, after.offset, after.count});
    return neap_part_record_progress(reader->part, -1,
                                     (neap_file_progress){.reached = after.offset, .fingerprint = checksum});
}

neap_line_result neap_dump_reader_read(neap_dump_reader *reader, neap_record *record, neap_error *error)
{
    if (reader->unchecked && !check_checkpoint(reader, error))
        return NEAP_LINE_FAULT;
    neap_line_result result = reach_wanted(reader, error);
    if (result != NEAP_LINE_READY)
        return result;
    if (!neap_line_parse(&reader->parser, reader->line, record, error))
        return fault_at(reader, reader->lines.mark.line, error);
    record->offset = reader->line_offset;
    if (record->timestamp_is_local)
        record->timestamp_ms = neap_clock_wall_ms(&(neap_clock){0});
    return NEAP_LINE_READY;
}

int64_t neap_dump_reader_lag(const neap_dump_reader *reader)
{
    int64_t left = scanned(reader)->count - reader->next.count;
    return left > 0 && !reader->line.data && reader->next.offset < reader->wanted ? -1 : left;
}
