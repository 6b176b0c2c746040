/* The floor: the least that a librdkafka program can do to copy one topic to another. Runs until killed. */
#include "../probe/client.h"

#define BATCH 1000

int main(void)
{
    const char *input = required_variable("BENCH_INPUT"), *output = required_variable("BENCH_OUTPUT");
    rd_kafka_t *producer =
        client_producer((const char *[]){"linger.ms", required_variable("BENCH_LINGER_MS"), NULL});
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, output, NULL);
    client_partitions(producer, output, 0);

    rd_kafka_t *consumer = client_consumer(
        (const char *[]){"group.id", required_variable("BENCH_NAME"), "enable.auto.commit", "true",
                         "auto.commit.interval.ms", required_variable("BENCH_COMMIT_MS"), NULL});
    rd_kafka_poll_set_consumer(consumer);
    check_kafka(rd_kafka_assign(consumer, client_partitions(consumer, input, 0)), input);
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(consumer);

    for (;;) {
        rd_kafka_message_t *records[BATCH];
        /* A batch call waits until it is full, so wait for one record only. */
        ssize_t count = rd_kafka_consume_batch_queue(queue, 0, records, BATCH);
        if (count <= 0)
            count = rd_kafka_consume_batch_queue(queue, 1000, records, 1);
        for (ssize_t i = 0; i < count; i++) {
            rd_kafka_message_t *record = records[i];
            check_kafka(record->err, input);
            client_send(producer, topic, RD_KAFKA_PARTITION_UA, record->key, record->key_len, record->payload,
                        record->len, rd_kafka_message_timestamp(record, NULL));
            rd_kafka_message_destroy(record);
        }
        client_keep_fetching(consumer, input, count > 0 ? count : 0);
        rd_kafka_poll(producer, 0);
    }
}
