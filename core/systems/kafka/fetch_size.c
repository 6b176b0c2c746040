#include "fetch_size.h"

/* A broker always gives one whole batch, however small the limit. */
#define LEAST_BYTES ((int64_t)(4 * NEAP_KIB))
#define BUDGET_BYTES ((double)(12 * NEAP_MIB))
#define GROWTH 4

static void set_limit(kafka_fetch_size *size, int64_t bytes)
{
    bytes = neap_time_earlier(bytes > LEAST_BYTES ? bytes : LEAST_BYTES, size->most_bytes);
    if (atomic_exchange(&size->limit_bytes, bytes) != bytes)
        kafka_client_tune(size->client, "fetch.max.bytes", bytes);
}

void kafka_fetch_size_start(kafka_fetch_size *size, rd_kafka_t *client)
{
    size->client = client;
    size->most_bytes = kafka_settings_number(rd_kafka_conf(client), "fetch.max.bytes");
    size->partition_bytes = kafka_settings_number(rd_kafka_conf(client), "fetch.message.max.bytes");
    set_limit(size, LEAST_BYTES);
}

bool kafka_fetch_size_note_answer(kafka_fetch_size *size, size_t bytes)
{
    /* The limit may have grown since the request left. */
    bool full = (int64_t)bytes >= neap_time_earlier(size->limit_bytes, size->partition_bytes) / GROWTH;
    size->received_bytes += (int64_t)bytes;
    if (full)
        size->was_full = true;
    return atomic_exchange(&size->last_was_full, full) && !full;
}

void kafka_fetch_size_note_pull(kafka_fetch_size *size, size_t count, size_t bytes, size_t left)
{
    size->sample_unpacked += (double)bytes;
    size->sample_left -= count < size->sample_left ? count : size->sample_left;
    if (size->sample_unpacked == 0 || (size->sample_left > 0 && left > 0))
        return;
    if (left == 0)
        size->sample_to_bytes = size->received_bytes;
    if (size->sample_to_bytes > size->sample_from_bytes) {
        size->packed = size->packed / 2 + (double)(size->sample_to_bytes - size->sample_from_bytes);
        size->unpacked = size->unpacked / 2 + size->sample_unpacked;
        size->sample_unpacked = 0;
        double affordable = BUDGET_BYTES * size->packed / size->unpacked;
        int64_t wanted = size->limit_bytes * (atomic_exchange(&size->was_full, false) ? GROWTH : 1);
        set_limit(size, affordable < (double)wanted ? (int64_t)affordable : wanted);
    }
    size->sample_from_bytes = size->sample_to_bytes;
    size->sample_to_bytes = size->received_bytes;
    size->sample_left = left;
}
