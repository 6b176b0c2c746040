#include "create_topics.h"

#include <stdlib.h>

#include "admin.h"
#include "client.h"
#include "topic_config.h"

#define PREFIX "topic."
#define REPLICAS_KEY PREFIX "replication.factor"
#define CHANGELOG (1U << NEAP_STREAM_CHANGELOG)
#define REPARTITION (1U << NEAP_STREAM_REPARTITION)
#define LATE (1U << (NEAP_STREAM_OUTPUT + 1))

/* What Neap's own topics get. Some brokers are too old for a setting, and some services forbid one, so all
 * but the first two can be done without, in the reverse of this order. */
static const struct {
    unsigned roles;
    bool overridable; /* By the job's topic.* keys. */
    const char *name, *value;
} own_settings[] = {
    {CHANGELOG, false, "cleanup.policy", "compact"},
    {REPARTITION | LATE, false, "cleanup.policy", "delete"},
    /* Retention goes by the records' own times, so it would eat a backfill. Checkpoints trim instead. */
    {REPARTITION, false, "retention.ms", "-1"},
    {REPARTITION, false, "message.timestamp.type", "CreateTime"},
    /* Late messages are old already, and wait for someone to look at them. */
    {LATE, true, "retention.ms", "-1"},
    /* The newest segment is never compacted or trimmed, so it should not be Kafka's default gigabyte. */
    {CHANGELOG | REPARTITION, true, "segment.bytes", "134217728"},
    /* Kafka 4 would refuse an event time that is an hour ahead of its clock. */
    {REPARTITION, true, "message.timestamp.after.max.ms", "9223372036854775807"},
};

enum { REQUIRED = 2, OMISSIONS = 1 << (NEAP_COUNT(own_settings) - REQUIRED) };

static bool is_for(const neap_stream *stream, size_t setting)
{
    return own_settings[setting].roles & (stream->takes_late ? LATE : 1U << stream->role);
}

static bool is_omitted(unsigned omitted, size_t setting)
{
    return setting >= REQUIRED && omitted >> (NEAP_COUNT(own_settings) - 1 - setting) & 1;
}

static bool applies(const neap_job *job, const neap_stream *stream, size_t setting)
{
    char *key = neap_format(PREFIX "%s", own_settings[setting].name);
    bool overridden = own_settings[setting].overridable && neap_job_setting(job, key);
    free(key);
    return is_for(stream, setting) && !overridden;
}

static bool is_fixed(const neap_stream *stream, const char *name)
{
    bool fixed = stream->role == NEAP_STREAM_REPARTITION && strcmp(name, "retention.bytes") == 0;
    for (size_t i = 0; i < NEAP_COUNT(own_settings); i++)
        fixed |= is_for(stream, i) && !own_settings[i].overridable && strcmp(name, own_settings[i].name) == 0;
    return fixed;
}

/* Counting up tries each set of settings before any that it contains. False when none is left. */
static bool omit_more(const neap_job *job, kafka_new_topic *each)
{
    while (++each->omitted < OMISSIONS) {
        bool new_set = true;
        for (size_t i = 0; i < NEAP_COUNT(own_settings); i++)
            new_set &= !is_omitted(each->omitted, i) || applies(job, each->stream, i);
        if (new_set)
            return true;
    }
    return false;
}

static rd_kafka_NewTopic_t *describe(kafka_context *context, const kafka_new_topic *each, int replicas)
{
    const neap_job *job = context->job;
    const neap_stream *stream = each->stream;
    char reason[256];
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(stream->topic, each->partitions, replicas, reason, sizeof reason);
    if (!topic) {
        kafka_context_fail(context, "cannot create the topic '%s': %s", stream->topic, reason);
        return NULL;
    }
    for (size_t i = 0; i < NEAP_COUNT(own_settings); i++)
        if (applies(job, stream, i) && !is_omitted(each->omitted, i))
            rd_kafka_NewTopic_set_config(topic, own_settings[i].name, own_settings[i].value);
    for (size_t i = 0; i < job->setting_count; i++) {
        const char *key = job->settings[i].key;
        if (strncmp(key, PREFIX, strlen(PREFIX)) == 0 && strcmp(key, REPLICAS_KEY) != 0 &&
            !is_fixed(stream, key + strlen(PREFIX)))
            rd_kafka_NewTopic_set_config(topic, key + strlen(PREFIX), job->settings[i].value);
    }
    return topic;
}

/* State should be no easier to lose than the input that it came from. -1 leaves it to the brokers. */
static int choose_replicas(kafka_topic_cache *cache)
{
    const neap_job *job = cache->context->job;
    const char *given = neap_job_setting(job, REPLICAS_KEY);
    if (given)
        return (int)strtol(given, NULL, 10);
    int replicas = 0;
    for (int i = 0; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++)
        replicas = cache->sources[i]->replicas > replicas ? cache->sources[i]->replicas : replicas;
    return replicas > 1 && replicas > kafka_config_default_replicas(cache) ? replicas : -1;
}

static void report_created(const kafka_new_topic *each)
{
    neap_buffer without = {0};
    for (size_t i = 0; i < NEAP_COUNT(own_settings); i++)
        if (is_omitted(each->omitted, i))
            neap_buffer_printf(&without, "%s%s=%s", without.size ? ", " : "", own_settings[i].name,
                               own_settings[i].value);
    if (without.size)
        neap_log(NEAP_LOG_WARN, "created the topic '%s' without %s, which the brokers refuse",
                 each->stream->topic, without.data);
    else
        neap_log(NEAP_LOG_INFO, "created the topic '%s'", each->stream->topic);
    neap_buffer_free(&without);
}

static void check_result(kafka_context *context, kafka_new_topic *each, const rd_kafka_topic_result_t *result)
{
    const char *name = each->stream->topic;
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    bool of_settings = code == RD_KAFKA_RESP_ERR_INVALID_CONFIG || code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION;
    each->exists = !code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS;
    if (!code)
        report_created(each);
    if (each->exists || (of_settings && omit_more(context->job, each)) ||
        kafka_fail_if_fatal(context, code, "Create", "create the topic '%s'", name))
        return;
    const char *reason = rd_kafka_topic_result_error_string(result);
    kafka_context_fail(
        context, "cannot create the topic '%s': %s%s", name, reason ? reason : rd_kafka_err2str(code),
        code == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR ? "; set " REPLICAS_KEY
        : of_settings ? "; the job's topic.* keys are the settings of the topics that Neap creates"
                      : "");
}

static void check_results(kafka_context *context, kafka_new_topic *all, size_t count,
                          rd_kafka_event_t *answer)
{
    if (!answer || rd_kafka_event_error(answer)) {
        kafka_context_fail(context, "cannot create the job's topics: %s",
                           answer ? rd_kafka_event_error_string(answer) : "no answer in time");
        return;
    }
    size_t result_count;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer), &result_count);
    for (size_t i = 0; i < result_count; i++)
        for (size_t j = 0; j < count; j++)
            if (strcmp(all[j].stream->topic, rd_kafka_topic_result_name(results[i])) == 0)
                check_result(context, &all[j], results[i]);
}

/* False when there was nothing left to ask for. */
static bool try_all(kafka_topic_cache *cache, kafka_new_topic *all, size_t count, int replicas,
                    int64_t deadline_ms)
{
    kafka_context *context = cache->context;
    rd_kafka_NewTopic_t **wanted = (rd_kafka_NewTopic_t **)neap_alloc(count, sizeof *wanted);
    size_t wanted_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!all[i].exists && (wanted[wanted_count] = describe(context, &all[i], replicas)))
            wanted_count++;
    if (wanted_count > 0 && !context->failed) {
        char ignored[128];
        kafka_admin_request request = kafka_admin_begin(cache->client, (int)(deadline_ms - kafka_now_ms()));
        rd_kafka_AdminOptions_set_operation_timeout(request.options, request.timeout_ms, ignored,
                                                    sizeof ignored);
        rd_kafka_CreateTopics(cache->client, wanted, wanted_count, request.options, request.queue);
        rd_kafka_event_t *answer = kafka_admin_finish(&request, context);
        check_results(context, all, count, answer);
        rd_kafka_event_destroy(answer);
    }
    rd_kafka_NewTopic_destroy_array(wanted, wanted_count);
    free((void *)wanted);
    return wanted_count > 0;
}

bool kafka_create_topics(kafka_topic_cache *cache, kafka_new_topic *topics, size_t count, int64_t deadline_ms)
{
    int replicas = choose_replicas(cache);
    while (!cache->context->failed && try_all(cache, topics, count, replicas, deadline_ms))
        continue;
    return !cache->context->failed;
}
