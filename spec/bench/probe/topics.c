#include "client.h"
#include "framed.h"
#include "probe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const UNCOMMITTED[] = {"isolation.level", "read_uncommitted", NULL};

static rd_kafka_event_t *await_answer(rd_kafka_queue_t *queue)
{
    rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, -1);
    check_kafka(rd_kafka_event_error(answer), "changing topics");
    return answer;
}

void probe_create(const char *topic, int partitions)
{
    rd_kafka_t *client = client_consumer(UNCOMMITTED);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_NewTopic_t *request = rd_kafka_NewTopic_new(topic, partitions, 1, NULL, 0);
    rd_kafka_CreateTopics(client, &request, 1, NULL, queue);
    size_t count;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(await_answer(queue)), &count);
    check_kafka(rd_kafka_topic_result_error(results[0]), topic);
    client_find_ends(client, client_partitions(client, topic, 0));
}

void probe_delete(const char *text)
{
    rd_kafka_t *client = client_consumer(UNCOMMITTED);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    const rd_kafka_metadata_t *metadata;
    check_kafka(rd_kafka_metadata(client, 1, NULL, &metadata, REQUEST_TIMEOUT_MS), "listing topics");
    for (int i = 0; i < metadata->topic_cnt; i++) {
        if (!strstr(metadata->topics[i].topic, text))
            continue;
        rd_kafka_DeleteTopic_t *request = rd_kafka_DeleteTopic_new(metadata->topics[i].topic);
        rd_kafka_DeleteTopics(client, &request, 1, NULL, queue);
        await_answer(queue);
    }
}

void probe_load(const char *topic, int64_t messages, int64_t keys, size_t padded_bytes)
{
    /* Batches of 64 KiB, whatever the machine's speed, so that every load gives consumers the same work. */
    rd_kafka_t *producer =
        client_producer((const char *[]){"linger.ms", "100", "batch.size", "65536", "compression.codec",
                                         padded_bytes ? "zstd" : "none", NULL});
    rd_kafka_topic_t *handle = rd_kafka_topic_new(producer, topic, NULL);
    client_partitions(producer, topic, 0);
    char *value = malloc(EVENT_JSON_SIZE + padded_bytes);
    if (!value)
        fail("out of memory");
    framing how = framing_from_environment();
    for (int64_t id = 0; id < messages; id++) {
        event view = event_make(id, keys);
        event_name key = event_user(view.user);
        size_t size;
        if (how.format == FORMAT_JSON) {
            size = event_to_json(&view, value);
        } else {
            framed_record record = framed_view(how, &view);
            memcpy(value, record.bytes, size = record.size);
        }
        if (size < padded_bytes) {
            memset(value + size, ' ', padded_bytes - size);
            size = padded_bytes;
        }
        client_send(producer, handle, RD_KAFKA_PARTITION_UA, key.text, strlen(key.text), value, size, 0);
    }
    free(value);
    check_kafka(rd_kafka_flush(producer, REQUEST_TIMEOUT_MS), "flushing");
}

void probe_watch(const char *topic)
{
    rd_kafka_t *client = client_consumer(UNCOMMITTED);
    rd_kafka_topic_partition_list_t *partitions = client_partitions(client, topic, 0);
    for (;; usleep(20000)) {
        printf("%" PRId64 "\n", client_find_ends(client, partitions));
        if (fflush(stdout) != 0)
            fail("the reader has gone");
    }
}
