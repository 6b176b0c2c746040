/* Preloaded into a job, this gives librdkafka a bug: it takes the offset after the last for a transaction
 * marker. */
#include <dlfcn.h>
#include <librdkafka/rdkafka.h>

rd_kafka_resp_err_t rd_kafka_position(rd_kafka_t *rk, rd_kafka_topic_partition_list_t *partitions)
{
    __typeof__(rd_kafka_position) *real = dlsym(RTLD_NEXT, "rd_kafka_position");
    rd_kafka_resp_err_t code = real(rk, partitions);
    partitions->elems[0].offset += partitions->elems[0].offset >= 0;
    return code;
}

rd_kafka_resp_err_t rd_kafka_get_watermark_offsets(rd_kafka_t *rk, const char *topic, int32_t partition,
                                                   int64_t *low, int64_t *high)
{
    __typeof__(rd_kafka_get_watermark_offsets) *real = dlsym(RTLD_NEXT, "rd_kafka_get_watermark_offsets");
    rd_kafka_resp_err_t code = real(rk, topic, partition, low, high);
    *high += *high >= 0;
    return code;
}
