#include "provision.h"

#include "admin.h"
#include "client.h"
#include "create_topics.h"
#include "topic_config.h"

#define CONNECT_MS 15000
#define START_MS 22000
#define FIRST_TRY_MS 250
#define LONGEST_TRY_MS 2000
#define RETRY_MS 10

/* Pauses before another try at `step`, unless it is time to give up. */
static bool may_retry(kafka_context *context, int64_t deadline_ms, const char *step)
{
    if (context->interrupted && *context->interrupted)
        kafka_context_fail(context, "interrupted while connecting to Kafka");
    if (kafka_now_ms() >= deadline_ms) {
        kafka_lock(&context->connections.lock);
        neap_error last = context->connections.error;
        kafka_unlock(&context->connections.lock);
        kafka_context_fail(context, "cannot %s at %s: %s; check --brokers and kafka.security.protocol", step,
                           context->brokers, last.message[0] ? last.message : "no answer in time");
    }
    return !context->failed && kafka_context_sleep(context, RETRY_MS);
}

static bool is_missing(const kafka_topic *topic)
{
    return topic->state == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

/* With `or_missing`, it is enough to know that a topic does not exist. */
static bool await_topics(kafka_topic_cache *cache, bool or_missing, int64_t deadline_ms)
{
    for (int try_ms = FIRST_TRY_MS;; try_ms = try_ms < LONGEST_TRY_MS ? try_ms * 2 : try_ms) {
        bool answered = kafka_topics_refresh(cache, try_ms) == RD_KAFKA_RESP_ERR_NO_ERROR;
        bool known = answered;
        for (const kafka_topic *topic = cache->first; answered && topic; topic = topic->next) {
            if (kafka_fail_if_fatal(cache->context,
                                    topic->handle ? topic->state : RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION,
                                    topic->written ? "Write" : "Read", "use the topic '%s'", topic->name))
                return false;
            known &= topic->partition_count > 0 || (or_missing && is_missing(topic));
        }
        if (known)
            return true;
        if (!may_retry(cache->context, deadline_ms,
                       answered ? "find the job's topics in Kafka" : "reach Kafka"))
            return false;
    }
}

static int32_t count_tasks(const kafka_topic_cache *cache, int32_t create_partitions)
{
    const neap_job *job = cache->context->job;
    int32_t tasks = 0;
    for (int i = 0; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++) {
        int32_t count =
            is_missing(cache->sources[i]) ? create_partitions : cache->sources[i]->partition_count;
        tasks = count > tasks ? count : tasks;
    }
    return tasks;
}

static bool create_missing(kafka_topic_cache *cache, int32_t create_partitions, int64_t deadline_ms)
{
    int32_t tasks = count_tasks(cache, create_partitions);
    neap_buffer missing = {0};
    for (const kafka_topic *topic = cache->first; topic; topic = topic->next) {
        const neap_stream *stream = topic->stream;
        if (!is_missing(topic))
            continue;
        bool own = neap_stream_is_internal(stream) || stream->takes_late;
        if (create_partitions == 0 && !own) {
            const char *kind = stream->role == NEAP_STREAM_INPUT    ? "input"
                               : stream->role == NEAP_STREAM_OUTPUT ? "output"
                                                                    : "table";
            kafka_context_fail(cache->context,
                               "the topic '%s' of %s '%s' does not exist; check its name, create it, or pass "
                               "--create-topics N",
                               topic->name, kind, stream->id);
        }
        kafka_new_topic wanted = {stream, .partitions = own ? tasks : create_partitions};
        neap_buffer_append(&missing, &wanted, sizeof wanted);
    }
    bool created =
        missing.size == 0 || (!cache->context->failed &&
                              kafka_create_topics(cache, (kafka_new_topic *)(void *)missing.data,
                                                  missing.size / sizeof(kafka_new_topic), deadline_ms) &&
                              await_topics(cache, false, deadline_ms));
    neap_buffer_free(&missing);
    return created;
}

static bool check_internal(kafka_topic_cache *cache)
{
    kafka_context *context = cache->context;
    const neap_job *job = context->job;
    const kafka_topic *anchor = kafka_topics_anchor(cache);
    for (int i = 0; i < job->source_count; i++) {
        const kafka_topic *topic = cache->sources[i];
        if (!neap_stream_is_internal(&job->sources[i]))
            continue;
        /* With no state, tasks that were added later can do without a share of a repartition topic. */
        int32_t extra = topic->partition_count - anchor->partition_count;
        if (extra > 0 || (extra < 0 && job->store_count > 0))
            kafka_context_fail(
                context,
                "the input topic '%s' has %d partitions, but the job's own topic '%s' was made for "
                "%d: a job with state cannot follow a change of partition count; set a new job.id to "
                "start afresh",
                anchor->name, anchor->partition_count, topic->name, topic->partition_count);
        if (job->sources[i].role == NEAP_STREAM_CHANGELOG && topic->config.expires)
            kafka_context_fail(context,
                               "the changelog '%s' deletes old records, which would lose state; set its "
                               "cleanup.policy to compact",
                               topic->name);
    }
    return !context->failed;
}

bool kafka_provision_topics(kafka_topic_cache *cache, int32_t create_partitions, int64_t began_ms)
{
    if (!await_topics(cache, true, began_ms + CONNECT_MS) ||
        !create_missing(cache, create_partitions, began_ms + START_MS))
        return false;
    for (int tries = 0; !kafka_config_read(cache, NULL, &tries);)
        if (!may_retry(cache->context, began_ms + START_MS, "read the topics' config from Kafka"))
            return false;
    return check_internal(cache);
}

rd_kafka_topic_partition_list_t *kafka_provision_ends(kafka_topic_cache *cache, int64_t began_ms)
{
    const neap_job *job = cache->context->job;
    do {
        rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_new(0);
        for (int i = 0; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++)
            for (int32_t partition = 0; partition < cache->sources[i]->partition_count; partition++)
                rd_kafka_topic_partition_list_add(ends, job->sources[i].topic, partition)->offset =
                    RD_KAFKA_OFFSET_END;
        if (!kafka_admin_list_offsets(cache->client, ends))
            return ends;
        rd_kafka_topic_partition_list_destroy(ends);
    } while (may_retry(cache->context, began_ms + START_MS, "find where the inputs end in Kafka"));
    return NULL;
}
