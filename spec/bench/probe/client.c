#include "client.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

void check_kafka(rd_kafka_resp_err_t error, const char *doing)
{
    if (error)
        fail("%s: %s", doing, rd_kafka_err2str(error));
}

const char *required_variable(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        fail("%s is not set; run this through scripts/dev/bench", name);
    return value;
}

double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void configure(rd_kafka_conf_t *conf, const char *const *settings)
{
    char error[256];
    for (; *settings; settings += 2)
        if (rd_kafka_conf_set(conf, settings[0], settings[1], error, sizeof error) != RD_KAFKA_CONF_OK)
            fail("%s", error);
}

static rd_kafka_t *open_client(rd_kafka_type_t type, rd_kafka_conf_t *conf, const char *const *settings)
{
    configure(conf, (const char *[]){"bootstrap.servers", required_variable("BENCH_BROKERS"),
                                     "socket.nagle.disable", "true", "log_level", "3", NULL});
    configure(conf, settings);
    char error[256];
    rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof error);
    if (!client)
        fail("%s", error);
    return client;
}

static void on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *opaque)
{
    (void)producer;
    (void)opaque;
    check_kafka(message->err, "delivering a record");
}

rd_kafka_t *client_producer(const char *const *settings)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    configure(conf, (const char *[]){"enable.idempotence", "true", "partitioner", "murmur2_random",
                                     "delivery.report.only.error", "true", NULL});
    return open_client(RD_KAFKA_PRODUCER, conf, settings);
}

rd_kafka_t *client_consumer(const char *const *settings)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    configure(conf, (const char *[]){"group.id", "probe", "enable.auto.commit", "false", "auto.offset.reset",
                                     "earliest", NULL});
    return open_client(RD_KAFKA_CONSUMER, conf, settings);
}

rd_kafka_topic_partition_list_t *client_partitions(rd_kafka_t *client, const char *topic, int64_t offset)
{
    rd_kafka_topic_t *handle = rd_kafka_topic_new(client, topic, NULL);
    int count = 0;
    for (double deadline = now_ms() + REQUEST_TIMEOUT_MS; count == 0;) {
        const rd_kafka_metadata_t *metadata;
        check_kafka(rd_kafka_metadata(client, 0, handle, &metadata, REQUEST_TIMEOUT_MS), topic);
        count = metadata->topics[0].partition_cnt;
        rd_kafka_metadata_destroy(metadata);
        if (count == 0 && now_ms() > deadline)
            fail("there is no topic %s", topic);
        if (count == 0)
            usleep(10000);
    }
    rd_kafka_topic_destroy(handle);
    rd_kafka_topic_partition_list_t *partitions = rd_kafka_topic_partition_list_new(count);
    for (int i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(partitions, topic, i)->offset = offset;
    return partitions;
}

int64_t client_find_ends(rd_kafka_t *consumer, rd_kafka_topic_partition_list_t *partitions)
{
    /* A new partition has no leader for a moment, and a thousand can take the broker minutes. */
    for (double deadline = now_ms() + 10 * REQUEST_TIMEOUT_MS; now_ms() < deadline; usleep(10000)) {
        for (int i = 0; i < partitions->cnt; i++)
            partitions->elems[i].offset = RD_KAFKA_OFFSET_END;
        rd_kafka_resp_err_t error = rd_kafka_offsets_for_times(consumer, partitions, REQUEST_TIMEOUT_MS);
        int64_t sum = 0;
        for (int i = 0; i < partitions->cnt && !error; i++) {
            error = partitions->elems[i].err;
            sum += partitions->elems[i].offset;
        }
        if (!error)
            return sum;
    }
    fail("cannot read the end offsets of %s", partitions->elems[0].topic);
}

void client_send(rd_kafka_t *producer, rd_kafka_topic_t *topic, int32_t partition, const void *key,
                 size_t key_size, void *value, size_t value_size, int64_t timestamp_ms)
{
    rd_kafka_resp_err_t error;
    while ((error = rd_kafka_producev(producer, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(partition),
                                      RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(key, key_size),
                                      RD_KAFKA_V_VALUE(value, value_size), RD_KAFKA_V_TIMESTAMP(timestamp_ms),
                                      RD_KAFKA_V_END)) == RD_KAFKA_RESP_ERR__QUEUE_FULL)
        rd_kafka_poll(producer, 2);
    check_kafka(error, "sending a record");
}

void client_keep_fetching(rd_kafka_t *consumer, const char *topic, size_t consumed)
{
    static size_t since_wake;
    since_wake += consumed;
    if (since_wake < 25000)
        return;
    since_wake = 0;
    /* Only the request matters, so the answer is not waited for. */
    rd_kafka_topic_t *handle = rd_kafka_topic_new(consumer, topic, NULL);
    const rd_kafka_metadata_t *metadata;
    if (!rd_kafka_metadata(consumer, 0, handle, &metadata, 0))
        rd_kafka_metadata_destroy(metadata);
    rd_kafka_topic_destroy(handle);
}
