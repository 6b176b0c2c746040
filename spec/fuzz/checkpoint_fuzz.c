/* Decodes any bytes as the checkpoint of a run on files: as they are, and with a right header and checksum
 * around them. What is accepted must be stored again without change, and hold as many records as it says. */
#include <assert.h>

#include "disk.h"
#include "queue.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_records(neap_part *part)
{
    neap_file_queue queue;
    neap_file_queue_init(&queue, part, 8);
    bool found = neap_file_queue_seek(&queue, part->oldest);
    assert(found);
    for (neap_record record; neap_file_queue_read(&queue, &record);)
        neap_file_queue_advance(&queue);
    assert(queue.position == part->end);
    neap_file_queue_drop_before(&queue, part->end);
    assert(part->records.size == 0);
    neap_file_queue_free(&queue);
}

static void check_stable(const neap_file_checkpoint *checkpoint)
{
    neap_buffer first = {0}, second = {0};
    neap_file_checkpoint again = {0};
    neap_error error;
    neap_checkpoint_file_encode(checkpoint, &first);
    bool decoded = neap_checkpoint_file_decode(&again, neap_buffer_bytes(&first), &error);
    assert(decoded);
    neap_checkpoint_file_encode(&again, &second);
    assert(neap_bytes_equal(neap_buffer_bytes(&first), neap_buffer_bytes(&second)));
    neap_checkpoint_file_free(&again);
    neap_buffer_free(&first);
    neap_buffer_free(&second);
}

static void decode(neap_bytes bytes)
{
    neap_file_checkpoint checkpoint = {0};
    neap_error error;
    if (neap_checkpoint_file_decode(&checkpoint, bytes, &error)) {
        check_stable(&checkpoint);
        for (neap_part *part = checkpoint.parts; part; part = part->next)
            check_records(part);
    }
    neap_checkpoint_file_free(&checkpoint);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    decode((neap_bytes){(const char *)data, size});

    neap_buffer framed = {0};
    neap_checkpoint_file_encode(&(neap_file_checkpoint){0}, &framed);
    framed.size = 2 * sizeof(int64_t);
    neap_buffer_append(&framed, data, size);
    int64_t checksum = (int64_t)neap_checksum(neap_buffer_bytes(&framed));
    neap_int64_write(neap_buffer_reserve(&framed, sizeof checksum), checksum);
    decode((neap_bytes){framed.data, framed.size + sizeof checksum});
    neap_buffer_free(&framed);
    return 0;
}
