#include "provision.h"

#include <stdlib.h>

#define CONNECT_MS 15000
#define START_MS 22000
#define FIRST_TRY_MS 250
#define LONGEST_TRY_MS 2000
#define RETRY_MS 10
/* The newest segment is never compacted or trimmed, so it should not be Kafka's default gigabyte. */
#define SEGMENT_BYTES "134217728"

/* Pauses before another try at `step`, unless it is time to give up. */
static bool may_retry(kafka_link *link, int64_t deadline_ms, const char *step)
{
    if (link->interrupted && *link->interrupted)
        kafka_link_fail(link, "interrupted while connecting to Kafka");
    if (kafka_now_ms() >= deadline_ms) {
        kafka_lock(&link->monitor);
        neap_error trouble = link->trouble;
        kafka_unlock(&link->monitor);
        kafka_link_fail(link, "cannot %s at %s: %s; check --brokers and kafka.security.protocol", step,
                        link->brokers, trouble.message[0] ? trouble.message : "no answer in time");
    }
    return !link->failed && kafka_link_sleep(link, RETRY_MS);
}

static bool is_missing(const kafka_topic *topic)
{
    return topic->state == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

/* With `or_missing`, it is enough to know that a topic does not exist. */
static bool await_topics(kafka_catalog *catalog, bool or_missing, int64_t deadline_ms)
{
    for (int try_ms = FIRST_TRY_MS;; try_ms = try_ms < LONGEST_TRY_MS ? try_ms * 2 : try_ms) {
        bool answered = kafka_catalog_refresh(catalog, try_ms) == RD_KAFKA_RESP_ERR_NO_ERROR;
        bool known = answered;
        for (const kafka_topic *topic = catalog->first; answered && topic; topic = topic->next) {
            if (kafka_client_give_up(catalog->link,
                                     topic->handle ? topic->state : RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION,
                                     topic->written ? "Write" : "Read", "use the topic '%s'", topic->name))
                return false;
            known &= topic->partition_count > 0 || (or_missing && is_missing(topic));
        }
        if (known)
            return true;
        if (!may_retry(catalog->link, deadline_ms,
                       answered ? "find the job's topics in Kafka" : "reach Kafka"))
            return false;
    }
}

/* The first stream that uses `topic`, Neap's own before the user's. */
static const neap_stream *stream_of(const kafka_catalog *catalog, const kafka_topic *topic)
{
    const neap_job *job = catalog->link->job;
    for (int i = 0; i < job->source_count; i++)
        if (catalog->sources[i] == topic)
            return &job->sources[i];
    const neap_stream *output = job->outputs;
    while (!output->topic || strcmp(output->topic, topic->name) != 0)
        output++;
    return output;
}

static bool is_internal(const neap_stream *stream)
{
    return stream->role == NEAP_STREAM_CHANGELOG || stream->role == NEAP_STREAM_REPARTITION;
}

static bool check_present(kafka_catalog *catalog)
{
    for (const kafka_topic *topic = catalog->first; topic; topic = topic->next) {
        const neap_stream *stream = stream_of(catalog, topic);
        if (is_missing(topic) && !is_internal(stream)) {
            const char *kind = stream->role == NEAP_STREAM_INPUT    ? "input"
                               : stream->role == NEAP_STREAM_OUTPUT ? "output"
                                                                    : "table";
            kafka_link_fail(catalog->link,
                            "the topic '%s' of %s '%s' does not exist; check its name, create it, or pass "
                            "--create-topics N",
                            topic->name, kind, stream->id);
            return false;
        }
    }
    return true;
}

static int32_t count_tasks(const kafka_catalog *catalog, int32_t create_partitions)
{
    const neap_job *job = catalog->link->job;
    int32_t tasks = 0;
    for (int i = 0; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++) {
        int32_t count =
            is_missing(catalog->sources[i]) ? create_partitions : catalog->sources[i]->partition_count;
        tasks = count > tasks ? count : tasks;
    }
    return tasks;
}

static rd_kafka_NewTopic_t *describe_new(const neap_stream *stream, int32_t partitions, bool modern,
                                         kafka_link *link)
{
    char reason[256];
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(stream->topic, partitions, -1, reason, sizeof reason);
    if (!topic) {
        kafka_link_fail(link, "cannot create the topic '%s': %s", stream->topic, reason);
    } else if (is_internal(stream)) {
        bool changelog = stream->role == NEAP_STREAM_CHANGELOG;
        rd_kafka_NewTopic_set_config(topic, "cleanup.policy", changelog ? "compact" : "delete");
        rd_kafka_NewTopic_set_config(topic, "segment.bytes", SEGMENT_BYTES);
        /* Retention goes by the records' own times, so it would eat a backfill. Checkpoints trim instead. */
        if (!changelog) {
            rd_kafka_NewTopic_set_config(topic, "retention.ms", "-1");
            rd_kafka_NewTopic_set_config(topic, "message.timestamp.type", "CreateTime");
        }
        /* Kafka 4 would refuse an event time that is an hour ahead of its clock. */
        if (!changelog && modern)
            rd_kafka_NewTopic_set_config(topic, "message.timestamp.after.max.ms", "9223372036854775807");
    }
    return topic;
}

/* False if the brokers are too old for the `modern` config. */
static bool judge_creation(kafka_link *link, rd_kafka_event_t *answer, bool modern)
{
    if (!answer || rd_kafka_event_error(answer)) {
        kafka_link_fail(link, "cannot create the job's topics: %s",
                        answer ? rd_kafka_event_error_string(answer) : "no answer in time");
        return true;
    }
    bool understood = true;
    size_t count;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer), &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = rd_kafka_topic_result_name(results[i]);
        rd_kafka_resp_err_t code = rd_kafka_topic_result_error(results[i]);
        if (!code)
            neap_log(NEAP_LOG_INFO, "created the topic '%s'", name);
        else if (code == RD_KAFKA_RESP_ERR_INVALID_CONFIG && modern)
            understood = false;
        else if (code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS &&
                 !kafka_client_give_up(link, code, "Create", "create the topic '%s'", name))
            kafka_link_fail(link, "cannot create the topic '%s': %s", name,
                            rd_kafka_topic_result_error_string(results[i]));
    }
    return understood;
}

static bool create_missing(kafka_catalog *catalog, int32_t create_partitions, bool modern,
                           int64_t deadline_ms)
{
    kafka_link *link = catalog->link;
    int32_t tasks = count_tasks(catalog, create_partitions);
    rd_kafka_NewTopic_t **wanted = NULL;
    size_t count = 0;
    for (const kafka_topic *topic = catalog->first; topic && !link->failed; topic = topic->next) {
        if (!is_missing(topic))
            continue;
        const neap_stream *stream = stream_of(catalog, topic);
        wanted = (rd_kafka_NewTopic_t **)neap_realloc((void *)wanted, (count + 1) * sizeof *wanted);
        wanted[count] = describe_new(stream, is_internal(stream) ? tasks : create_partitions, modern, link);
        count += wanted[count] != NULL;
    }
    bool understood = true;
    if (count > 0 && !link->failed) {
        char ignored[128];
        kafka_request request = kafka_request_begin(catalog->client, (int)(deadline_ms - kafka_now_ms()));
        rd_kafka_AdminOptions_set_operation_timeout(request.options, request.timeout_ms, ignored,
                                                    sizeof ignored);
        rd_kafka_CreateTopics(catalog->client, wanted, count, request.options, request.queue);
        rd_kafka_event_t *answer = kafka_request_finish(&request, link);
        understood = judge_creation(link, answer, modern);
        rd_kafka_event_destroy(answer);
    }
    rd_kafka_NewTopic_destroy_array(wanted, count);
    free((void *)wanted);
    if (!understood)
        return create_missing(catalog, create_partitions, false, deadline_ms);
    return !link->failed && (count == 0 || await_topics(catalog, false, deadline_ms));
}

static bool check_internal(kafka_catalog *catalog)
{
    kafka_link *link = catalog->link;
    const neap_job *job = link->job;
    const kafka_topic *anchor = kafka_catalog_anchor(catalog);
    for (int i = 0; i < job->source_count; i++) {
        const kafka_topic *topic = catalog->sources[i];
        if (!is_internal(&job->sources[i]))
            continue;
        /* With no state, tasks that were added later can do without a share of a repartition topic. */
        int32_t extra = topic->partition_count - anchor->partition_count;
        if (extra > 0 || (extra < 0 && job->store_count > 0))
            kafka_link_fail(
                link,
                "the input topic '%s' has %d partitions, but the job's own topic '%s' was made for "
                "%d: a job with state cannot follow a change of partition count; set a new job.id to "
                "start afresh",
                anchor->name, anchor->partition_count, topic->name, topic->partition_count);
        if (job->sources[i].role == NEAP_STREAM_CHANGELOG && topic->expires)
            kafka_link_fail(link,
                            "the changelog '%s' deletes old records, which would lose state; set its "
                            "cleanup.policy to compact",
                            topic->name);
    }
    return !link->failed;
}

bool kafka_provision_topics(kafka_catalog *catalog, int32_t create_partitions, int64_t began_ms)
{
    if (!await_topics(catalog, true, began_ms + CONNECT_MS) ||
        (create_partitions == 0 && !check_present(catalog)) ||
        !create_missing(catalog, create_partitions, true, began_ms + START_MS))
        return false;
    while (!kafka_catalog_configure(catalog, catalog->first))
        if (!may_retry(catalog->link, began_ms + START_MS, "read the topics' config from Kafka"))
            return false;
    return check_internal(catalog);
}

rd_kafka_topic_partition_list_t *kafka_provision_ends(kafka_catalog *catalog, int64_t began_ms)
{
    const neap_job *job = catalog->link->job;
    do {
        rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_new(0);
        for (int i = 0; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++)
            for (int32_t partition = 0; partition < catalog->sources[i]->partition_count; partition++)
                rd_kafka_topic_partition_list_add(ends, job->sources[i].topic, partition)->offset =
                    RD_KAFKA_OFFSET_END;
        if (!kafka_catalog_resolve(catalog, ends))
            return ends;
        rd_kafka_topic_partition_list_destroy(ends);
    } while (may_retry(catalog->link, began_ms + START_MS, "find where the inputs end in Kafka"));
    return NULL;
}
