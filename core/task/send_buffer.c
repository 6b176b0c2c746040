#include "send_buffer.h"

#include <stdalign.h>
#include <stdlib.h>

#define KEPT_CAPACITY (4 * NEAP_MIB)

static size_t entry_size(const neap_record *record)
{
    size_t mask = alignof(neap_buffered_send) - 1;
    return (sizeof(neap_buffered_send) + neap_record_size(record) + mask) & ~mask;
}

neap_record *neap_send_buffer_add(neap_send_buffer *buffer, neap_destination *destination,
                                  struct neap_deferred_send *deferred, neap_metric *messages,
                                  const neap_record *record)
{
    size_t size = entry_size(record);
    neap_buffered_send *added = (neap_buffered_send *)(void *)neap_buffer_reserve(&buffer->bytes, size);
    buffer->bytes.size += size;
    buffer->deferred += deferred != NULL;
    added->destination = destination;
    added->deferred = deferred;
    added->messages = messages;
    neap_record_copy(&added->record, record, (char *)(added + 1));
    return &added->record;
}

/* The block moves, so until now the record's pointers only told nil from not. */
static const char *point_at(neap_bytes *part, const char *storage)
{
    part->data = part->data ? storage : NULL;
    return storage + part->size;
}

const neap_buffered_send *neap_send_buffer_next(neap_send_buffer *buffer, size_t *at)
{
    if (*at == buffer->bytes.size)
        return NULL;
    neap_buffered_send *found = (neap_buffered_send *)(void *)(buffer->bytes.data + *at);
    neap_record *record = &found->record;
    point_at(&record->headers, point_at(&record->value, point_at(&record->key, (const char *)(found + 1))));
    *at += entry_size(record);
    return found;
}

void neap_send_buffer_move(neap_send_buffer *to, neap_send_buffer *from)
{
    if (to->bytes.size == 0) {
        neap_send_buffer empty = *to;
        *to = *from;
        *from = empty;
        return;
    }
    neap_buffer_append(&to->bytes, from->bytes.data, from->bytes.size);
    to->deferred += from->deferred;
    from->deferred = 0;
    neap_send_buffer_clear(from);
}

void neap_send_buffer_move_for_commit(neap_send_buffer *to, neap_send_buffer *from)
{
    size_t kept = 0;
    const neap_buffered_send *send;
    for (size_t at = 0; (send = neap_send_buffer_next(from, &at));) {
        size_t size = entry_size(&send->record);
        if (send->destination->written_by_commit) {
            neap_buffer_append(&to->bytes, send, size);
        } else {
            memmove(from->bytes.data + kept, send, size);
            kept += size;
        }
    }
    from->bytes.size = kept;
}

void neap_send_buffer_clear(neap_send_buffer *buffer)
{
    for (size_t at = 0; buffer->deferred > 0;) {
        struct neap_deferred_send *deferred = neap_send_buffer_next(buffer, &at)->deferred;
        buffer->deferred -= deferred != NULL;
        free(deferred);
    }
    buffer->bytes.size = 0;
    if (buffer->bytes.capacity > KEPT_CAPACITY)
        neap_buffer_free(&buffer->bytes);
}

void neap_send_buffer_free(neap_send_buffer *buffer)
{
    neap_send_buffer_clear(buffer);
    neap_buffer_free(&buffer->bytes);
}
