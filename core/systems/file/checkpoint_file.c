#include "checkpoint_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "disk.h"

#define MAGIC "NEAPCKPT"
#define WORD sizeof(int64_t)
#define LARGEST_COUNT (INT64_MAX / 2) /* Leaves room to count on. */

/* Damage is remembered, so a caller checks for it once, after all that it takes. */
typedef struct {
    neap_bytes rest;
    bool damaged;
} decoder;

static neap_part *add_part(neap_part **place)
{
    *place = neap_alloc(1, sizeof **place);
    (*place)->offset = -1;
    return *place;
}

neap_part *neap_checkpoint_file_part(neap_file_checkpoint *checkpoint, neap_part_kind kind, const char *id,
                                     int32_t partition)
{
    neap_part **place = &checkpoint->parts;
    for (; *place; place = &(*place)->next)
        if ((*place)->partition == partition && (*place)->kind == kind && strcmp((*place)->id, id) == 0)
            return *place;
    neap_part *part = add_part(place);
    part->kind = kind;
    part->id = neap_strdup(id);
    part->partition = partition;
    return part;
}

neap_part *neap_checkpoint_file_output(neap_file_checkpoint *checkpoint, const char *id, int32_t partition,
                                       const char *path, bool is_empty)
{
    neap_part *own = neap_checkpoint_file_part(checkpoint, NEAP_PART_OUTPUT, id, partition);
    /* A file that earlier runs wrote for another output goes on too: the two parts trade places. */
    for (neap_part *part = checkpoint->parts; part; part = part->next) {
        if (part->kind != NEAP_PART_OUTPUT || !part->metadata || strcmp(part->metadata, path) != 0)
            continue;
        char *own_id = own->id;
        own->id = part->id;
        own->partition = part->partition;
        part->id = own_id;
        part->partition = partition;
        return part;
    }
    free(own->metadata);
    own->metadata = neap_strdup(path);
    /* Under a new name, an empty file starts afresh; any other must be the old file, moved. */
    if (is_empty)
        own->progress.byte = 0;
    return own;
}

void neap_checkpoint_file_begin_run(neap_file_checkpoint *checkpoint, uint64_t input_bytes, bool piped)
{
    checkpoint->horizon += piped || input_bytes != checkpoint->input_bytes;
    checkpoint->input_bytes = input_bytes;
}

void neap_part_commit(neap_part *part, int64_t offset, const char *metadata)
{
    part->offset = offset;
    free(part->metadata);
    part->metadata = metadata ? neap_strdup(metadata) : NULL;
}

bool neap_part_record_progress(neap_part *part, int descriptor, neap_file_progress progress)
{
    part->progress = progress;
    return progress.byte == 0 ||
           neap_disk_fingerprint(descriptor, progress.byte, &part->progress.fingerprint);
}

void neap_part_trim(neap_part *part, int64_t oldest, int64_t end, neap_bytes kept)
{
    assert(part->oldest <= oldest && oldest <= end && end <= part->end);
    if (kept.size > 0)
        memmove(part->records.data, kept.data, kept.size);
    part->records.size = kept.size;
    part->oldest = oldest;
    part->end = end;
}

void neap_checkpoint_file_free(neap_file_checkpoint *checkpoint)
{
    while (checkpoint->parts) {
        neap_part *part = checkpoint->parts;
        checkpoint->parts = part->next;
        free(part->id);
        free(part->metadata);
        neap_buffer_free(&part->records);
        free(part);
    }
}

/* Seven bits to a byte, low bits first. */
static void put_number(neap_buffer *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        neap_buffer_append_byte(out, (char)(number | 0x80));
    neap_buffer_append_byte(out, (char)number);
}

static uint64_t take_number(decoder *in, uint64_t largest)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && in->rest.size > 0; shift += 7) {
        unsigned char byte = (unsigned char)*in->rest.data;
        in->rest = neap_bytes_after(in->rest, 1);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            in->damaged |= number > largest;
            return in->damaged ? 0 : number;
        }
    }
    in->damaged = true;
    return 0;
}

static void put_bytes(neap_buffer *out, neap_bytes bytes)
{
    put_number(out, bytes.data ? bytes.size + 1 : 0);
    if (bytes.data)
        neap_buffer_append(out, bytes.data, bytes.size);
}

static neap_bytes take_bytes(decoder *in)
{
    uint64_t size = take_number(in, UINT64_MAX);
    in->damaged |= size > in->rest.size + 1;
    neap_bytes bytes = size == 0 || in->damaged ? NEAP_NIL : (neap_bytes){in->rest.data, size - 1};
    in->rest = neap_bytes_after(in->rest, bytes.size);
    return bytes;
}

static char *take_text(decoder *in)
{
    neap_bytes bytes = take_bytes(in);
    return bytes.data ? memcpy(neap_alloc(bytes.size + 1, 1), bytes.data, bytes.size) : NULL;
}

void neap_part_reserve(neap_part *part, size_t bytes)
{
    if (part->records.size == 0) /* Or growing would copy what it once held. */
        neap_buffer_free(&part->records);
    neap_buffer_reserve(&part->records, bytes);
}

void neap_part_append(neap_part *part, const neap_record *record)
{
    neap_buffer *records = &part->records;
    part->end++;
    size_t header_count = 0;
    neap_bytes name, value;
    for (neap_bytes rest = record->headers; neap_pairs_next(&rest, &name, &value);)
        header_count++;

    put_bytes(records, record->key);
    put_bytes(records, record->value);
    put_number(records, (uint64_t)record->timestamp_ms);
    put_number(records, header_count << 1 | record->timestamp_is_local);
    for (neap_bytes rest = record->headers; neap_pairs_next(&rest, &name, &value);) {
        put_bytes(records, name);
        put_bytes(records, value);
    }
}

bool neap_stored_next(neap_bytes *records, neap_record *record, neap_buffer *headers)
{
    decoder in = {.rest = *records};
    record->key = take_bytes(&in);
    record->value = take_bytes(&in);
    record->timestamp_ms = (int64_t)take_number(&in, UINT64_MAX);
    uint64_t shape = take_number(&in, UINT64_MAX);
    record->timestamp_is_local = shape & 1;
    record->headers = NEAP_NIL;
    if (headers)
        headers->size = 0;
    for (uint64_t left = shape >> 1; left > 0 && !in.damaged; left--) {
        neap_bytes name = take_bytes(&in), value = take_bytes(&in);
        if (headers) {
            neap_pairs_append(headers, name, value);
            record->headers = neap_buffer_bytes(headers);
        }
    }
    *records = in.rest;
    return !in.damaged;
}

static void put_part(neap_buffer *out, const neap_part *part)
{
    put_number(out, part->kind);
    put_bytes(out, neap_bytes_of(part->id));
    put_number(out, (uint64_t)part->partition);
    put_number(out, (uint64_t)part->offset + 1);
    put_bytes(out, neap_bytes_of(part->metadata));
    put_number(out, (uint64_t)part->progress.byte);
    put_number(out, (uint64_t)part->progress.line);
    put_number(out, part->progress.mid_line);
    put_number(out, part->progress.fingerprint);
    put_number(out, (uint64_t)part->progress.reached);
    put_number(out, part->progress.first_checksum);
    put_number(out, (uint64_t)part->oldest);
    put_bytes(out, neap_buffer_bytes(&part->records));
}

static bool take_part(decoder *in, neap_part *part)
{
    part->kind = (neap_part_kind)take_number(in, NEAP_PART_DUMP);
    part->id = take_text(in);
    part->partition = (int32_t)take_number(in, INT32_MAX);
    part->offset = (int64_t)take_number(in, INT64_MAX) - 1;
    part->metadata = take_text(in);
    part->progress.byte = (int64_t)take_number(in, LARGEST_COUNT);
    part->progress.line = (int64_t)take_number(in, LARGEST_COUNT);
    part->progress.mid_line = take_number(in, 1);
    part->progress.fingerprint = take_number(in, UINT64_MAX);
    part->progress.reached = (int64_t)take_number(in, INT64_MAX);
    part->progress.first_checksum = take_number(in, UINT64_MAX);
    part->oldest = (int64_t)take_number(in, LARGEST_COUNT);
    neap_bytes records = take_bytes(in);
    if (in->damaged || !part->id || !records.data)
        return false;
    neap_buffer_append(&part->records, records.data, records.size);

    neap_record record;
    for (part->end = part->oldest; records.size > 0; part->end++)
        if (!neap_stored_next(&records, &record, NULL))
            return false;
    return true;
}

static void put_word(neap_buffer *out, int64_t word)
{
    neap_int64_write(neap_buffer_reserve(out, WORD), word);
    out->size += WORD;
}

void neap_checkpoint_file_encode(const neap_file_checkpoint *checkpoint, neap_buffer *out)
{
    size_t room = 0; /* So that a large checkpoint is not copied again as it grows. */
    for (const neap_part *part = checkpoint->parts; part; part = part->next)
        room += part->records.size + (part->metadata ? strlen(part->metadata) : 0) + NEAP_KIB;
    neap_buffer_reserve(out, room);
    neap_buffer_append(out, MAGIC, WORD);
    put_word(out, NEAP_CHECKPOINT_VERSION);
    put_number(out, (uint64_t)checkpoint->horizon);
    put_number(out, checkpoint->input_bytes);
    for (const neap_part *part = checkpoint->parts; part; part = part->next)
        put_part(out, part);
    put_word(out, (int64_t)neap_checksum(neap_buffer_bytes(out)));
}

static bool refuse_damage(neap_error *error)
{
    return neap_fail(error,
                     "it is damaged; restore the state folder from a copy, or delete it to start over");
}

bool neap_checkpoint_file_decode(neap_file_checkpoint *checkpoint, neap_bytes bytes, neap_error *error)
{
    if (bytes.size < 3 * WORD || memcmp(bytes.data, MAGIC, WORD) != 0)
        return refuse_damage(error);
    int64_t version = neap_int64_read(bytes.data + WORD);
    if (version > NEAP_CHECKPOINT_VERSION)
        return neap_fail(error,
                         "a newer Neap wrote it, in format %" PRId64 ", and this one reads format %d; "
                         "upgrade Neap, or use another --state-dir",
                         version, NEAP_CHECKPOINT_VERSION);

    neap_bytes summed = {bytes.data, bytes.size - WORD};
    decoder in = {.rest = neap_bytes_after(summed, 2 * WORD),
                  .damaged = version < 1 ||
                             neap_checksum(summed) != (uint64_t)neap_int64_read(summed.data + summed.size)};
    checkpoint->horizon = (int64_t)take_number(&in, LARGEST_COUNT);
    checkpoint->input_bytes = take_number(&in, UINT64_MAX);
    for (neap_part **place = &checkpoint->parts; !in.damaged && in.rest.size > 0; place = &(*place)->next)
        in.damaged = !take_part(&in, add_part(place));
    return !in.damaged || refuse_damage(error);
}

bool neap_checkpoint_file_load(neap_file_checkpoint *checkpoint, const char *folder, neap_error *error)
{
    char *path = neap_format("%s/checkpoint", folder);
    neap_buffer bytes = {0};
    FILE *file = fopen(path, "rbe");
    while (file && !feof(file) && !ferror(file))
        bytes.size += fread(neap_buffer_reserve(&bytes, NEAP_MIB), 1, NEAP_MIB, file);
    bool loaded = file && !ferror(file)
                      ? neap_checkpoint_file_decode(checkpoint, neap_buffer_bytes(&bytes), error)
                      : errno == ENOENT || neap_fail(error, "%s", strerror(errno));
    if (!loaded)
        neap_error_set(error, "cannot resume from the checkpoint %s: %s", path, error->message);
    if (file)
        (void)fclose(file);
    neap_buffer_free(&bytes);
    free(path);
    return loaded;
}

bool neap_checkpoint_file_save(const neap_file_checkpoint *checkpoint, const char *folder, neap_error *error)
{
    char *path = neap_format("%s/checkpoint", folder), *draft = neap_format("%s.new", path);
    neap_buffer bytes = {0};
    neap_checkpoint_file_encode(checkpoint, &bytes);

    int descriptor = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool saved = descriptor >= 0 && neap_disk_write(descriptor, neap_buffer_bytes(&bytes)) &&
                 fdatasync(descriptor) == 0 && rename(draft, path) == 0 && neap_disk_sync_name(path);
    if (!saved) {
        neap_error_set(error, "cannot write the checkpoint %s: %s; the next run resumes from the last one",
                       path, strerror(errno));
        unlink(draft);
    }
    if (descriptor >= 0)
        close(descriptor);
    neap_buffer_free(&bytes);
    free(draft);
    free(path);
    return saved;
}
