#include "neap/record.h"

#include <stdalign.h>
#include <stdlib.h>

#include "neap/text.h"

#define FIRST_CHUNK_BYTES (2 * NEAP_KIB)
#define CHUNK_BYTES (64 * NEAP_KIB)

/* Holds records, each followed by its bytes. */
typedef struct neap_queue_chunk {
    struct neap_queue_chunk *next;
    size_t head, tail, capacity;
    alignas(neap_record) char slots[];
} chunk;

static neap_bytes copy_part(neap_bytes part, char *storage)
{
    return part.data ? (neap_bytes){memcpy(storage, part.data, part.size), part.size} : NEAP_NIL;
}

/* Field by field: the record was often written just now, and wider loads would wait for those stores. */
void neap_record_copy(neap_record *copy, const neap_record *record, char *storage)
{
    copy->offset = record->offset;
    copy->key = copy_part(record->key, storage);
    copy->timestamp_ms = record->timestamp_ms;
    copy->value = copy_part(record->value, storage + record->key.size);
    copy->partition = record->partition;
    copy->headers = copy_part(record->headers, storage + record->key.size + record->value.size);
    copy->source = record->source;
    copy->timestamp_is_local = record->timestamp_is_local;
    copy->timestamp_is_chosen = false;
}

/* One that holds no time is someone else's, and stays. */
void neap_record_take_time_header(neap_record *record)
{
    neap_bytes rest = record->headers, name, value;
    for (const char *pair = rest.data; neap_pairs_next(&rest, &name, &value); pair = rest.data) {
        int64_t time_ms;
        if (!neap_bytes_equal(name, neap_bytes_of(NEAP_TIME_HEADER)) ||
            !neap_text_to_integer(value, &time_ms) || value.data[0] == '-')
            continue;
        record->timestamp_ms = time_ms;
        record->timestamp_is_local = false;
        record->headers.size -= (size_t)(rest.data - pair);
        rest.data = memmove((char *)pair, rest.data, rest.size);
    }
    if (record->headers.size == 0)
        record->headers = NEAP_NIL;
}

/* MurmurHash2, with the seed that Kafka's clients agree on. */
int32_t neap_record_partition(neap_bytes key, int32_t partition_count)
{
    const uint32_t multiplier = 0x5bd1e995;
    const unsigned char *bytes = (const unsigned char *)key.data;
    uint32_t hash = 0x9747b28c ^ (uint32_t)key.size;
    size_t left = key.size;
    for (; left >= 4; left -= 4, bytes += 4) {
        uint32_t word =
            bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
        word *= multiplier;
        hash = hash * multiplier ^ (word ^ word >> 24) * multiplier;
    }
    for (size_t i = 0; i < left; i++)
        hash ^= (uint32_t)bytes[i] << 8 * i;
    if (left > 0)
        hash *= multiplier;
    hash = (hash ^ hash >> 13) * multiplier;
    hash ^= hash >> 15;
    return (int32_t)((hash & INT32_MAX) % (uint32_t)partition_count);
}

static size_t slot_size(const neap_record *record)
{
    return (sizeof *record + neap_record_size(record) + alignof(neap_record) - 1) &
           ~(alignof(neap_record) - 1);
}

static neap_record *record_at(chunk *holder, size_t offset)
{
    return (neap_record *)(void *)(holder->slots + offset);
}

/* Chunks start small, because most queues of a wide job hold little. */
static void add_chunk(neap_queue *queue, size_t needed)
{
    size_t capacity = queue->last ? queue->last->capacity * 2 : FIRST_CHUNK_BYTES;
    capacity = capacity < CHUNK_BYTES ? capacity : CHUNK_BYTES;
    capacity = capacity > needed ? capacity : needed;
    if (queue->count == 0)
        neap_queue_clear(queue);

    chunk *added = neap_realloc(NULL, sizeof *added + capacity);
    *added = (chunk){.capacity = capacity};
    *(queue->last ? &queue->last->next : &queue->first) = added;
    queue->last = added;
}

neap_record *neap_queue_push(neap_queue *queue, const neap_record *record)
{
    size_t size = slot_size(record);
    if (!queue->last || queue->last->capacity - queue->last->tail < size)
        add_chunk(queue, size);

    neap_record *copy = record_at(queue->last, queue->last->tail);
    neap_record_copy(copy, record, (char *)(copy + 1));
    queue->last->tail += size;
    queue->count++;
    queue->bytes += size;
    return copy;
}

const neap_record *neap_queue_front(const neap_queue *queue)
{
    return queue->count ? record_at(queue->first, queue->first->head) : NULL;
}

bool neap_queue_front_outlasts_pop(const neap_queue *queue)
{
    chunk *first = queue->first;
    return first->head + slot_size(record_at(first, first->head)) < first->tail;
}

void neap_queue_pop(neap_queue *queue)
{
    chunk *first = queue->first;
    size_t size = slot_size(record_at(first, first->head));
    first->head += size;
    queue->count--;
    queue->bytes -= size;
    if (first->head < first->tail)
        return;

    if (first->next) {
        queue->first = first->next;
        free(first);
    } else if (first->capacity > CHUNK_BYTES) {
        neap_queue_clear(queue);
    } else {
        first->head = first->tail = 0;
    }
}

void neap_queue_clear(neap_queue *queue)
{
    while (queue->first) {
        chunk *next = queue->first->next;
        free(queue->first);
        queue->first = next;
    }
    *queue = (neap_queue){0};
}
