#include "dump.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "disk.h"

#define FIRST_BLOCK_BITS 18
#define EXTENT_LIMIT 100000 /* Well over NEAP_KCAT_PARTITION_LIMIT, since each partition needs one. */
#define SLICE_BYTES (4 * NEAP_MIB)
#define KEYS_TRIED 256      /* Of each partition. */
#define KEPT_BYTES NEAP_KIB /* The start of a file tells its encoding. */

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static bool refuse_copy(const neap_dump *dump, neap_error *error)
{
    return neap_fail(error, "cannot keep a copy of %s in %s: %s; set TMPDIR, or save the dump to a file",
                     dump->file.name, temporary_folder(), strerror(errno));
}

bool neap_dump_open(neap_dump *dump, const char *path, const neap_stream *stream,
                    const neap_files_options *options, neap_error *error)
{
    dump->pipe = -1;
    dump->block_bits = FIRST_BLOCK_BITS;
    if (!neap_file_input_open(&dump->file, path, stream, options, error))
        return false;
    if (dump->file.lines.seekable)
        return true;
    char *name = neap_format("%s/neap-dump-XXXXXX", temporary_folder());
    int copy = mkostemp(name, O_CLOEXEC);
    bool made = copy >= 0 || refuse_copy(dump, error);
    if (made) {
        unlink(name);
        dump->pipe = neap_file_input_read_copy(&dump->file, copy);
    }
    free(name);
    return made;
}

static void drop_partitions(neap_dump *dump)
{
    for (int32_t i = 0; i < dump->partition_count; i++)
        free(dump->partitions[i].extents);
    free(dump->partitions);
    dump->partitions = NULL;
    dump->extent_count = 0;
    dump->partition_count = dump->last_partition = 0;
}

void neap_dump_close(neap_dump *dump)
{
    if (dump->pipe >= 0)
        close(dump->pipe);
    neap_file_input_close(&dump->file);
    drop_partitions(dump);
}

const neap_dump_partition *neap_dump_partition_at(const neap_dump *dump, int32_t partition)
{
    static const neap_dump_partition empty;
    return partition < dump->partition_count ? &dump->partitions[partition] : &empty;
}

bool neap_dump_place(const neap_dump *dump, neap_line_parser *parser, neap_bytes line, int32_t *partition,
                     int64_t *offset, neap_error *error)
{
    *offset = -1;
    if (dump->merged)
        return true;
    if (!neap_line_find_place(parser, line, error))
        return false;
    if (parser->partition >= 0)
        *partition = parser->partition;
    *offset = parser->offset;
    return true;
}

static bool in_one_block(const neap_dump *dump, const neap_dump_extent *a, const neap_dump_extent *b)
{
    return a->start.byte >> dump->block_bits == b->start.byte >> dump->block_bits;
}

static void double_blocks(neap_dump *dump)
{
    dump->block_bits++;
    dump->extent_count = 0;
    for (neap_dump_partition *each = dump->partitions; each < dump->partitions + dump->partition_count;
         each++) {
        size_t kept = 0;
        for (size_t i = 0; i < each->extent_count; i++) {
            if (kept > 0 && in_one_block(dump, &each->extents[kept - 1], &each->extents[i]))
                each->extents[kept - 1].end_byte = each->extents[i].end_byte;
            else
                each->extents[kept++] = each->extents[i];
        }
        dump->extent_count += each->extent_count = kept;
    }
}

static void try_key(neap_dump *dump, int32_t partition)
{
    neap_record record;
    neap_error ignored; /* The partition's reader reports it, after the records before. */
    if (!neap_line_parse(&dump->file.parser, dump->file.line, &record, &ignored) || !record.key.data)
        return;
    dump->key_bits |= (uint64_t)1 << neap_record_partition(record.key, 61);
    for (int32_t count = 1; count <= NEAP_DUMP_COUNTS; count++)
        dump->ruled_out[count] =
            dump->ruled_out[count] || neap_record_partition(record.key, count) != partition;
}

/* A line with no known partition ends the scan: its own would go on, and miss it once it is mended. */
static bool add_line(neap_dump *dump, neap_error *error)
{
    neap_file_input *file = &dump->file;
    int64_t offset;
    if (!neap_dump_place(dump, &file->parser, file->line, &dump->last_partition, &offset, error))
        return neap_fail(error, "%s:%" PRId64 ": %s", file->name, file->lines.mark.line, error->message);
    dump->numbered = dump->numbered || file->parser.partition >= 0;
    if (dump->last_partition >= dump->partition_count) {
        size_t count = (size_t)dump->last_partition + 1;
        dump->partitions = neap_realloc(dump->partitions, count * sizeof *dump->partitions);
        while (dump->partition_count <= dump->last_partition)
            dump->partitions[dump->partition_count++] = (neap_dump_partition){0};
    }

    neap_dump_partition *own = &dump->partitions[dump->last_partition];
    neap_dump_extent line = {file->next.mark, file->lines.mark.byte, own->end_offset, own->count};
    if (own->extent_count > 0 && in_one_block(dump, &own->extents[own->extent_count - 1], &line)) {
        own->extents[own->extent_count - 1].end_byte = line.end_byte;
    } else {
        own->extents = neap_realloc(own->extents, (own->extent_count + 1) * sizeof line);
        own->extents[own->extent_count++] = line;
        dump->extent_count++;
    }
    own->end_offset = (offset > own->end_offset ? offset : own->end_offset) + 1;
    if (own->count == 0)
        own->first_offset = own->end_offset - 1;
    if (own->count++ < KEYS_TRIED)
        try_key(dump, dump->last_partition);
    while (dump->extent_count > EXTENT_LIMIT)
        double_blocks(dump);
    return true;
}

/* READY if anything came, be it only the end. */
static neap_line_result copy_pipe(neap_dump *dump, neap_error *error)
{
    /* Asking first leaves the descriptor's flags alone, which a shell may share. */
    if (poll(&(struct pollfd){.fd = dump->pipe, .events = POLLIN}, 1, 0) <= 0)
        return NEAP_LINE_PENDING;
    char chunk[64 * NEAP_KIB];
    ssize_t size = read(dump->pipe, chunk, sizeof chunk);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return NEAP_LINE_PENDING;
    if (size == 0)
        neap_lines_stop_following(&dump->file.lines);
    bool copied = size < 0
                      ? neap_fail(error, "cannot read %s: %s", dump->file.name, strerror(errno))
                      : neap_disk_write(dump->file.lines.descriptor, (neap_bytes){chunk, (size_t)size}) ||
                            refuse_copy(dump, error);
    return copied ? NEAP_LINE_READY : NEAP_LINE_FAULT;
}

neap_line_result neap_dump_scan(neap_dump *dump, neap_error *error)
{
    int64_t limit = dump->file.lines.mark.byte + (int64_t)SLICE_BYTES;
    neap_line_result result = NEAP_LINE_READY;
    while (result == NEAP_LINE_READY && dump->file.lines.mark.byte < limit) {
        result = neap_file_input_read_line(&dump->file, error);
        if (result == NEAP_LINE_READY) {
            if (!add_line(dump, error))
                return NEAP_LINE_FAULT;
            neap_file_input_advance(&dump->file);
        } else if (result == NEAP_LINE_PENDING && dump->pipe >= 0) {
            result = copy_pipe(dump, error);
        }
    }
    dump->ended = result == NEAP_LINE_END;
    return result;
}

bool neap_dump_merge(neap_dump *dump, neap_error *error)
{
    drop_partitions(dump);
    dump->merged = true;
    dump->ended = false;
    return neap_file_input_seek(&dump->file, 0, error);
}

void neap_dump_release(neap_dump *dump, int32_t partition, const neap_dump_extent *rest)
{
    if (dump->pipe < 0 || dump->ended)
        return;
    neap_dump_partition *own = &dump->partitions[partition];
    size_t passed = 0;
    while (passed < own->extent_count && own->extents[passed].end_byte <= rest->start.byte)
        passed++;
    own->extent_count -= passed;
    dump->extent_count -= passed;
    memmove(own->extents, own->extents + passed, own->extent_count * sizeof *rest);
    if (own->extent_count > 0 && own->extents[0].start.byte < rest->start.byte)
        own->extents[0] =
            (neap_dump_extent){rest->start, own->extents[0].end_byte, rest->offset, rest->count};

    int64_t needed = dump->file.next.mark.byte;
    for (neap_dump_partition *each = dump->partitions; each < dump->partitions + dump->partition_count;
         each++)
        if (each->extent_count > 0 && each->extents[0].start.byte < needed)
            needed = each->extents[0].start.byte;
    if (needed > (int64_t)KEPT_BYTES)
        (void)fallocate(dump->file.lines.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, KEPT_BYTES,
                        needed - (int64_t)KEPT_BYTES);
}
