/* librdkafka set-up that the probe and the copy loop share. The broker is $BENCH_BROKERS.
 *
 * These are short-lived tools: every failure prints its cause and exits with status 1. */
#ifndef BENCH_CLIENT_H
#define BENCH_CLIENT_H

#include <librdkafka/rdkafka.h>
#include <stdint.h>

#define REQUEST_TIMEOUT_MS 30000

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check_kafka(rd_kafka_resp_err_t error, const char *doing);
const char *required_variable(const char *name);
double now_ms(void);

/* `settings` holds names and values in turn, then NULL. A failed delivery ends the program. */
rd_kafka_t *client_producer(const char *const *settings);
rd_kafka_t *client_consumer(const char *const *settings);

/* Every partition of the topic, each at `offset`. Waits for a topic that has only just been created. */
rd_kafka_topic_partition_list_t *client_partitions(rd_kafka_t *client, const char *topic, int64_t offset);

/* Turns a list from client_partitions into the partitions' end offsets, and returns their sum. */
int64_t client_find_ends(rd_kafka_t *consumer, rd_kafka_topic_partition_list_t *partitions);

/* Sends a copy, waiting while the queue is full. A timestamp of 0 means now. */
void client_send(rd_kafka_t *producer, rd_kafka_topic_t *topic, int32_t partition, const void *key,
                 size_t key_size, void *value, size_t value_size, int64_t timestamp_ms);

/* Call it with the number of messages just consumed. Once its prefetch queue has filled, librdkafka 2.0
 * fetches nothing for a second, unless some request wakes its broker thread. */
void client_keep_fetching(rd_kafka_t *consumer, const char *topic, size_t consumed);

#endif
