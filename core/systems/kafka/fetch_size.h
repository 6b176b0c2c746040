/* Sizes a consumer's fetches by what they unpack to. librdkafka limits a fetch by its compressed size, and
 * unpacks all of it at once, so a megabyte of repetitive records can take a gigabyte. Fetches start small,
 * and grow while they come back full and stay within a budget. The run loop calls these. */
#ifndef NEAP_KAFKA_FETCH_SIZE_H
#define NEAP_KAFKA_FETCH_SIZE_H

#include "client.h"

typedef struct {
    rd_kafka_t *client;
    int64_t most_bytes, partition_bytes; /* As configured. */

    _Atomic int64_t limit_bytes;    /* Loop. */
    _Atomic int64_t received_bytes; /* Broker. */
    atomic_bool was_full;           /* Broker sets it for a full answer, and the loop clears it. */
    atomic_bool last_was_full;      /* Broker. More may be waiting. */

    /* Loop. A sample ends when all that had been received at its start has been pulled. */
    int64_t sample_from_bytes, sample_to_bytes;
    size_t sample_left;
    double packed, unpacked, sample_unpacked;
} kafka_fetch_size;

void kafka_fetch_size_start(kafka_fetch_size *size, rd_kafka_t *client);
/* From a broker's thread, for each answer to a fetch. True if it ends a run of full ones. */
bool kafka_fetch_size_note_answer(kafka_fetch_size *size, size_t bytes);
/* After `count` messages of `bytes` in all were taken from the queue, which has `left` more. */
void kafka_fetch_size_note_pull(kafka_fetch_size *size, size_t count, size_t bytes, size_t left);

#endif
