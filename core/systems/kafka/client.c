#include "client.h"

#include <syslog.h>

#define WARNING_INTERVAL_MS 5000
#define SCRAM_FIXED_VERSION 0x02060100

/* Every handle reports each failed connection, so an outage would flood the log. */
static void note_trouble(kafka_link *link, const char *text)
{
    const char *cause = strstr(text, "]: ");
    cause = cause ? cause + strlen("]: ") : text;
    int64_t now_ms = kafka_now_ms();

    kafka_lock(&link->monitor);
    neap_error_set(&link->trouble, "%s", cause);
    bool tell = link->started && !link->stopping && now_ms >= link->quiet_until_ms;
    if (tell)
        link->quiet_until_ms = now_ms + WARNING_INTERVAL_MS;
    kafka_unlock(&link->monitor);
    if (tell)
        neap_log(NEAP_LOG_WARN, "Kafka: %s; trying again", cause);
}

static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
    kafka_owner *owner = rd_kafka_opaque(client);
    if (level == LOG_DEBUG && owner->on_debug)
        owner->on_debug(owner, facility, text);
    if (level == LOG_DEBUG && !owner->verbose)
        return;
    /* Brokers close idle connections, which is reported at the level of information. */
    if (strcmp(facility, "FAIL") == 0 && level <= (owner->link->started ? LOG_WARNING : LOG_INFO))
        note_trouble(owner->link, text);
    neap_log(owner->verbose ? NEAP_LOG_INFO : NEAP_LOG_DEBUG, "librdkafka %s %s: %s", rd_kafka_name(client),
             facility, text);
}

/* Once the job runs, a refused connection may be a broker that is restarting, and is only logged. */
static void on_error(rd_kafka_t *client, int code, const char *text, void *argument)
{
    (void)client;
    kafka_link *link = ((kafka_owner *)argument)->link;
    if (link->started)
        return;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION) {
        bool old_scram = rd_kafka_version() < SCRAM_FIXED_VERSION && strstr(text, "SCRAM");
        kafka_link_fail(link,
                        "cannot log in to Kafka: %s; check kafka.sasl.mechanism, .username and .password%s",
                        text, old_scram ? ". SCRAM against Kafka 4 needs librdkafka 2.6.1 or later" : "");
    } else if (code == RD_KAFKA_RESP_ERR__SSL) {
        kafka_link_fail(link,
                        "cannot connect to Kafka with TLS: %s; check kafka.security.protocol and kafka.ssl.*",
                        text);
    }
}

rd_kafka_t *kafka_client_create(kafka_owner *owner, kafka_role role, rd_kafka_conf_t *conf)
{
    owner->verbose = kafka_settings_given(owner->link->job, role, "debug") != NULL;
    rd_kafka_conf_set_opaque(conf, owner);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);

    char reason[512];
    bool consumer = role == KAFKA_MEMBER || role == KAFKA_FETCHER;
    sigset_t previous = kafka_signals_block();
    rd_kafka_t *client =
        rd_kafka_new(consumer ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER, conf, reason, sizeof reason);
    kafka_signals_restore(&previous);
    if (!client) {
        rd_kafka_conf_destroy(conf);
        kafka_link_fail(owner->link, "the kafka.* settings do not make a %s: %s",
                        consumer ? "consumer" : "producer", reason);
    } else if (consumer) {
        rd_kafka_poll_set_consumer(client);
    }
    return client;
}

void kafka_client_look_up(rd_kafka_t *client, rd_kafka_topic_t *topic)
{
    const rd_kafka_metadata_t *metadata;
    if (rd_kafka_metadata(client, 0, topic, &metadata, 0) == RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_metadata_destroy(metadata);
}

static bool advise(const kafka_link *link, rd_kafka_resp_err_t code, const char *operation, neap_error *fix)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        neap_error_set(fix, "grant this user the %s permission on the topic", operation);
        return true;
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        neap_error_set(fix, "grant this user the Read permission on the group '%s'", link->group);
        return true;
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
        neap_error_set(fix,
                       "state and exactly_once need transactions: grant this user the Write permission on "
                       "transactional ids with the prefix '%s-'",
                       link->group);
        return true;
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        neap_error_set(fix,
                       "grant this user the %s permission on the topic, or IdempotentWrite on the cluster",
                       operation);
        return true;
    case RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID:
        neap_error_set(fix, "another container has taken this processor.id; give each its own");
        return true;
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
        neap_error_set(fix, "set kafka.consumer.session.timeout.ms between the broker's "
                            "group.min.session.timeout.ms and group.max.session.timeout.ms");
        return true;
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
        neap_error_set(fix, "another program uses the group '%s'; stop it, or choose another job.id",
                       link->group);
        return true;
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
        neap_error_set(fix, "set kafka.producer.transaction.timeout.ms within the broker's "
                            "transaction.max.timeout.ms");
        return true;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        neap_error_set(fix, "the topic's max.message.bytes was lowered, or could not be read; start the job "
                            "again, with the DescribeConfigs permission on the topic");
        return true;
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        neap_error_set(fix, "a compacted topic takes only records that have a key");
        return true;
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        neap_error_set(fix, "send timestamps in milliseconds, within the topic's message.timestamp.* limits");
        return true;
    case RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_COMMIT_OFFSET_SIZE:
        neap_error_set(fix, "raise the broker's offset.metadata.max.bytes");
        return true;
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        neap_error_set(fix, "the topic was deleted, or its name is not valid");
        return true;
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
        neap_error_set(fix, "Neap needs brokers that speak Kafka 2.5 or later, with transactions");
        return true;
    default:
        return false;
    }
}

bool kafka_client_give_up(kafka_link *link, rd_kafka_resp_err_t code, const char *operation,
                          const char *action, ...)
{
    neap_error fix;
    if (!advise(link, code, operation, &fix))
        return false;
    neap_buffer what = {0};
    va_list arguments;
    va_start(arguments, action);
    neap_buffer_vprintf(&what, action, arguments);
    va_end(arguments);
    kafka_link_fail(link, "cannot %s (%s): %s", what.data, rd_kafka_err2str(code), fix.message);
    neap_buffer_free(&what);
    return true;
}
