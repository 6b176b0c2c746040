#include "catalog.h"

#include <stdlib.h>

#define DEFAULT_MESSAGE_BYTES 1048588
#define DEFAULT_TOMBSTONE_MS 86400000
#define LOOKUP_MS 2000
#define LONGEST_NAME 249

static kafka_topic *create_topic(kafka_catalog *catalog, const char *name)
{
    kafka_topic *topic = neap_alloc(1, sizeof *topic);
    topic->name = neap_strdup(name);
    topic->handle = rd_kafka_topic_new(catalog->client, name, NULL);
    topic->state = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    topic->max_message_bytes = DEFAULT_MESSAGE_BYTES;
    topic->tombstone_retention_ms = DEFAULT_TOMBSTONE_MS;
    return topic;
}

static void destroy_topic(kafka_topic *topic)
{
    if (topic->handle)
        rd_kafka_topic_destroy(topic->handle);
    free(topic->name);
    free(topic);
}

static void append(kafka_catalog *catalog, kafka_topic *topic)
{
    kafka_topic *_Atomic *end = &catalog->first;
    for (; *end; end = &(*end)->next)
        topic->index++;
    *end = topic;
}

kafka_topic *kafka_catalog_find(kafka_catalog *catalog, const char *name)
{
    kafka_topic *topic = catalog->first;
    while (topic && strcmp(topic->name, name) != 0)
        topic = topic->next;
    return topic;
}

static kafka_topic *list_stream(kafka_catalog *catalog, const neap_stream *stream)
{
    kafka_topic *topic = kafka_catalog_find(catalog, stream->topic);
    if (!topic)
        append(catalog, topic = create_topic(catalog, stream->topic));
    topic->written |= stream->role == NEAP_STREAM_OUTPUT || stream->role == NEAP_STREAM_REPARTITION ||
                      stream->role == NEAP_STREAM_CHANGELOG;
    return topic;
}

void kafka_catalog_init(kafka_catalog *catalog, kafka_link *link, rd_kafka_t *client)
{
    const neap_job *job = link->job;
    *catalog = (kafka_catalog){.link = link, .client = client};
    kafka_monitor_init(&catalog->refreshing);
    catalog->sources = (kafka_topic **)neap_alloc((size_t)job->source_count, sizeof *catalog->sources);
    for (int i = 0; i < job->source_count; i++)
        catalog->sources[i] = list_stream(catalog, &job->sources[i]);
    for (int i = 0; i < job->output_count; i++)
        if (job->outputs[i].topic)
            list_stream(catalog, &job->outputs[i]);
}

void kafka_catalog_free(kafka_catalog *catalog)
{
    while (catalog->first) {
        kafka_topic *topic = catalog->first;
        catalog->first = topic->next;
        destroy_topic(topic);
    }
    free((void *)catalog->sources);
    kafka_monitor_free(&catalog->refreshing);
}

static bool is_source(const kafka_catalog *catalog, const kafka_topic *topic)
{
    for (int i = 0; i < catalog->link->job->source_count; i++)
        if (catalog->sources[i] == topic)
            return true;
    return false;
}

/* True if it grew. */
static bool update(kafka_topic *topic, const rd_kafka_metadata_topic_t *answer)
{
    topic->state = answer->err;
    if (answer->err || answer->partition_cnt <= topic->partition_count)
        return false;
    topic->partition_count = answer->partition_cnt;
    return true;
}

rd_kafka_resp_err_t kafka_catalog_refresh(kafka_catalog *catalog, int timeout_ms)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(catalog->client, 0, NULL, &metadata, timeout_ms);
    if (code)
        return code;

    /* Whoever sees a new count after this lock knows that its RESIZED is in the mailbox. */
    kafka_lock(&catalog->refreshing);
    bool resized = false;
    for (int i = 0; i < metadata->topic_cnt; i++) {
        kafka_topic *topic = kafka_catalog_find(catalog, metadata->topics[i].topic);
        if (topic && update(topic, &metadata->topics[i]))
            resized |= is_source(catalog, topic);
    }
    if (resized && catalog->link->started)
        kafka_link_post(catalog->link, (neap_event){.kind = NEAP_EVENT_RESIZED});
    kafka_unlock(&catalog->refreshing);
    rd_kafka_metadata_destroy(metadata);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

kafka_request kafka_request_begin(rd_kafka_t *client, int timeout_ms)
{
    char ignored[128];
    kafka_request request = {rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_ANY),
                             rd_kafka_queue_new(client), timeout_ms};
    rd_kafka_AdminOptions_set_request_timeout(request.options, timeout_ms, ignored, sizeof ignored);
    return request;
}

rd_kafka_event_t *kafka_request_finish(kafka_request *request, const kafka_link *link)
{
    rd_kafka_event_t *answer = NULL;
    int64_t deadline_ms = kafka_now_ms() + request->timeout_ms;
    while (!answer && !link->stopping && kafka_now_ms() < deadline_ms)
        answer = rd_kafka_queue_poll(request->queue, KAFKA_GLANCE_MS);
    rd_kafka_AdminOptions_destroy(request->options);
    rd_kafka_queue_destroy(request->queue);
    return answer;
}

static const char *config_value(const rd_kafka_ConfigResource_t *resource, const char *name,
                                const char *fallback)
{
    size_t count;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++)
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0 &&
            rd_kafka_ConfigEntry_value(entries[i]))
            return rd_kafka_ConfigEntry_value(entries[i]);
    return fallback;
}

static int64_t config_number(const rd_kafka_ConfigResource_t *resource, const char *name, int64_t fallback)
{
    const char *text = config_value(resource, name, NULL);
    return text ? strtoll(text, NULL, 10) : fallback;
}

static bool apply_config(kafka_topic *topic, const rd_kafka_ConfigResource_t *resource)
{
    rd_kafka_resp_err_t code = rd_kafka_ConfigResource_error(resource);
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return false; /* It is so new that this broker has not heard of it. */
    if (code) {
        neap_log(NEAP_LOG_WARN,
                 "cannot read the config of topic '%s' (%s), so Kafka's defaults are assumed; grant the "
                 "DescribeConfigs permission on it",
                 topic->name, rd_kafka_err2str(code));
        return true;
    }
    const char *policy = config_value(resource, "cleanup.policy", "compact");
    topic->configured = true;
    topic->compacted = strstr(policy, "compact") != NULL;
    topic->expires = strstr(policy, "delete") && (config_number(resource, "retention.ms", 0) >= 0 ||
                                                  config_number(resource, "retention.bytes", -1) >= 0);
    if (strstr(policy, "delete") && config_number(resource, "retention.ms", 0) > 0 &&
        strcmp(config_value(resource, "message.timestamp.type", "CreateTime"), "CreateTime") == 0)
        topic->retention_ms = config_number(resource, "retention.ms", 0);
    topic->max_message_bytes = config_number(resource, "max.message.bytes", DEFAULT_MESSAGE_BYTES);
    topic->tombstone_retention_ms =
        topic->compacted ? config_number(resource, "delete.retention.ms", DEFAULT_TOMBSTONE_MS) : NEAP_NEVER;
    return true;
}

bool kafka_catalog_configure(kafka_catalog *catalog, kafka_topic *first)
{
    size_t count = 0;
    rd_kafka_ConfigResource_t **wanted = NULL;
    for (const kafka_topic *topic = first; topic; topic = topic->next) {
        if (!topic->written)
            continue;
        wanted = (rd_kafka_ConfigResource_t **)neap_realloc((void *)wanted, (count + 1) * sizeof *wanted);
        wanted[count++] = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic->name);
    }
    if (count == 0)
        return true;
    kafka_request request = kafka_request_begin(catalog->client, LOOKUP_MS);
    rd_kafka_DescribeConfigs(catalog->client, wanted, count, request.options, request.queue);
    rd_kafka_ConfigResource_destroy_array(wanted, count);
    free((void *)wanted);

    rd_kafka_event_t *answer = kafka_request_finish(&request, catalog->link);
    bool complete = answer && !rd_kafka_event_error(answer);
    if (complete) {
        const rd_kafka_ConfigResource_t **resources =
            rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(answer), &count);
        for (size_t i = 0; i < count; i++)
            for (kafka_topic *topic = first; topic; topic = topic->next)
                if (strcmp(topic->name, rd_kafka_ConfigResource_name(resources[i])) == 0)
                    complete &= apply_config(topic, resources[i]);
    }
    rd_kafka_event_destroy(answer);
    return complete;
}

static neap_lookup look_up(kafka_catalog *catalog, kafka_topic *topic, neap_error *error)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(catalog->client, 0, topic->handle, &metadata, LOOKUP_MS);
    if (!code) {
        if (metadata->topic_cnt == 1)
            update(topic, &metadata->topics[0]);
        code = topic->state;
        rd_kafka_metadata_destroy(metadata);
    }
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION) {
        neap_error_set(error, "the topic '%s' does not exist", topic->name);
        return NEAP_NOT_FOUND;
    }
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
        neap_error_set(error, "the topic '%s' is denied: grant this user the Write permission on it",
                       topic->name);
        return NEAP_NOT_FOUND;
    }
    if (topic->partition_count > 0 && kafka_catalog_configure(catalog, topic))
        return NEAP_FOUND;
    neap_error_set(error, "the brokers have not answered about the topic '%s'", topic->name);
    return NEAP_UNAVAILABLE;
}

neap_lookup kafka_catalog_add(kafka_catalog *catalog, const char *name, kafka_topic **topic,
                              neap_error *error)
{
    kafka_topic *listed = *topic = kafka_catalog_find(catalog, name);
    if (listed && listed->written)
        return NEAP_FOUND;
    if (name[0] == '\0' || strlen(name) > LONGEST_NAME) {
        neap_error_set(error, "a topic's name has 1 to %d characters", LONGEST_NAME);
        return NEAP_NOT_FOUND;
    }

    kafka_topic *found = create_topic(catalog, name);
    found->written = true;
    neap_lookup result = look_up(catalog, found, error);
    if (result == NEAP_FOUND && !listed) {
        append(catalog, *topic = found);
        return result;
    }
    /* A topic that was only read until now. No other thread looks at its limit. */
    if (result == NEAP_FOUND)
        listed->max_message_bytes = found->max_message_bytes;
    destroy_topic(found);
    return result;
}

const kafka_topic *kafka_catalog_anchor(const kafka_catalog *catalog)
{
    const neap_job *job = catalog->link->job;
    const kafka_topic *anchor = catalog->sources[0];
    for (int i = 1; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++) {
        const kafka_topic *topic = catalog->sources[i];
        int32_t wider = topic->partition_count - anchor->partition_count;
        if (wider > 0 || (wider == 0 && strcmp(topic->name, anchor->name) < 0))
            anchor = topic;
    }
    return anchor;
}

rd_kafka_resp_err_t kafka_catalog_resolve(kafka_catalog *catalog, rd_kafka_topic_partition_list_t *list)
{
    if (list->cnt == 0)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(catalog->client, list, KAFKA_REQUEST_MS);
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err          ? list->elems[i].err
               : list->elems[i].offset < 0 ? RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE
                                           : RD_KAFKA_RESP_ERR_NO_ERROR;
    return code;
}
