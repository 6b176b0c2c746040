#include "queue.h"

static neap_bytes records_from(const neap_file_queue *queue, size_t cursor)
{
    return neap_bytes_after(neap_buffer_bytes(&queue->part->records), cursor);
}

/* Walks from the oldest record up to `*offset` or `byte_limit`. Gives the offset and the byte reached. */
static size_t walk(const neap_file_queue *queue, int64_t *offset, size_t byte_limit)
{
    const neap_part *part = queue->part;
    neap_bytes rest = records_from(queue, 0);
    int64_t reached = part->oldest;
    for (neap_record record; reached < *offset && part->records.size - rest.size < byte_limit; reached++)
        if (!neap_stored_next(&rest, &record, NULL))
            break;
    *offset = reached;
    return part->records.size - rest.size;
}

void neap_file_queue_init(neap_file_queue *queue, neap_part *part, size_t rewind_bytes)
{
    *queue = (neap_file_queue){
        .part = part, .rewind_bytes = rewind_bytes, .committed_end = part->end, .position = part->oldest};
}

bool neap_file_queue_seek(neap_file_queue *queue, int64_t offset)
{
    queue->position = offset;
    queue->cursor = queue->next_cursor = walk(queue, &queue->position, SIZE_MAX);
    return queue->position == offset;
}

bool neap_file_queue_read(neap_file_queue *queue, neap_record *record)
{
    neap_bytes rest = records_from(queue, queue->cursor);
    if (!neap_stored_next(&rest, record, &queue->headers))
        return false;
    queue->next_cursor = queue->part->records.size - rest.size;
    record->offset = queue->position;
    neap_record borrowed = *record;
    neap_record_copy(record, &borrowed, neap_buffer_reserve(&queue->copy, neap_record_size(record)));
    return true;
}

static void drop_front(neap_file_queue *queue, int64_t offset, size_t byte_limit)
{
    size_t dropped = walk(queue, &offset, byte_limit);
    if (dropped == 0)
        return;
    neap_part_trim(queue->part, offset, queue->part->end, records_from(queue, dropped));
    if (queue->position < offset) {
        (void)neap_file_queue_seek(queue, offset);
    } else {
        queue->cursor -= dropped;
        queue->next_cursor -= dropped;
    }
}

void neap_file_queue_advance(neap_file_queue *queue)
{
    queue->cursor = queue->next_cursor;
    queue->position++;
    /* Waiting until half is read keeps the cost of moving the rest in proportion. */
    if (queue->cursor / 2 > queue->rewind_bytes && queue->cursor > queue->part->records.size / 2)
        drop_front(queue, queue->position - 1, queue->cursor - queue->rewind_bytes);
}

void neap_file_queue_drop_before(neap_file_queue *queue, int64_t offset)
{
    drop_front(queue, offset, SIZE_MAX);
}

void neap_file_queue_commit(neap_file_queue *queue)
{
    queue->committed_end = queue->part->end;
}

void neap_file_queue_abort(neap_file_queue *queue)
{
    int64_t offset = queue->committed_end;
    neap_bytes kept = {queue->part->records.data, walk(queue, &offset, SIZE_MAX)};
    neap_part_trim(queue->part, queue->part->oldest, offset, kept);
    if (queue->position > offset)
        (void)neap_file_queue_seek(queue, offset);
}

void neap_file_queue_free(neap_file_queue *queue)
{
    neap_buffer_free(&queue->copy);
    neap_buffer_free(&queue->headers);
}
