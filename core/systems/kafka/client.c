#include "client.h"

#include <syslog.h>

#include "connections.h"
#include "oauth.h"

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
    link->trouble_at_ms = now_ms;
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

static void note_refusal(kafka_link *link, const char *text)
{
    kafka_lock(&link->monitor);
    neap_error_set(&link->refusal, "%s", text);
    link->refused_at_ms = kafka_now_ms();
    kafka_unlock(&link->monitor);
}

/* Once the job runs, a refused connection may be a broker that is restarting, so the job waits. */
void kafka_client_note_error(rd_kafka_t *client, rd_kafka_resp_err_t code, const char *text)
{
    kafka_link *link = ((kafka_owner *)rd_kafka_opaque(client))->link;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && !link->token_command_fails)
        note_refusal(link, text);
    if (link->started)
        return;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION) {
        bool old_scram = rd_kafka_version() < SCRAM_FIXED_VERSION && strstr(text, "SCRAM");
        kafka_link_fail(link, "cannot log in to Kafka: %s; check %s%s", text,
                        link->oauth ? KAFKA_TOKEN_COMMAND_KEY
                                    : "kafka.sasl.mechanism and the credentials under kafka.sasl.*",
                        old_scram ? ". SCRAM against Kafka 4 needs librdkafka 2.6.1 or later" : "");
    } else if (code == RD_KAFKA_RESP_ERR__SSL) {
        kafka_link_fail(link,
                        "cannot connect to Kafka with TLS: %s; check kafka.security.protocol and kafka.ssl.*",
                        text);
    }
}

static void on_error(rd_kafka_t *client, int code, const char *text, void *owner)
{
    (void)owner;
    kafka_client_note_error(client, code, text);
}

static void on_throttle(rd_kafka_t *client, const char *broker, int32_t broker_id, int duration_ms,
                        void *owner)
{
    (void)client, (void)broker, (void)broker_id;
    kafka_link *link = ((kafka_owner *)owner)->link;
    if (duration_ms > 0 && kafka_now_ms() + duration_ms > link->throttled_until_ms)
        link->throttled_until_ms = kafka_now_ms() + duration_ms;
}

static void on_token_wanted(rd_kafka_t *client, const char *config, void *owner)
{
    (void)config;
    kafka_link *link = ((kafka_owner *)owner)->link;
    neap_error error;
    bool given = kafka_oauth_refresh(link, client, &error);
    link->token_command_fails = !given;
    if (given || link->stopping)
        return;
    note_refusal(link, error.message);
    if (link->started)
        note_trouble(link, error.message);
    else
        kafka_link_fail(link, "cannot log in to Kafka: %s", error.message);
}

static rd_kafka_resp_err_t on_request(rd_kafka_t *client, int socket, const char *broker, int32_t broker_id,
                                      int16_t kind, int16_t version, int32_t correlation, size_t size,
                                      void *argument)
{
    (void)client, (void)socket, (void)broker, (void)broker_id, (void)version, (void)correlation, (void)size;
    kafka_owner *owner = argument;
    /* A connection has a thread to itself, and goes on to other requests only if it was let in. */
    static _Thread_local bool signing_in;
    if (signing_in && kind != KAFKA_API_VERSIONS && kind != KAFKA_SASL_HANDSHAKE &&
        kind != KAFKA_SASL_AUTHENTICATE && !owner->link->token_command_fails) {
        kafka_lock(&owner->link->monitor);
        owner->link->refused_at_ms = 0;
        kafka_unlock(&owner->link->monitor);
    }
    signing_in = kind == KAFKA_SASL_AUTHENTICATE;
    if (owner->on_request)
        owner->on_request(owner, kind);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_response(rd_kafka_t *client, int socket, const char *broker, int32_t broker_id,
                                       int16_t kind, int16_t version, int32_t correlation, size_t size,
                                       int64_t round_trip_us, rd_kafka_resp_err_t code, void *argument)
{
    (void)socket, (void)broker, (void)broker_id, (void)version, (void)correlation, (void)round_trip_us;
    kafka_owner *owner = argument;
    if (owner->on_response)
        owner->on_response(owner, client, kind, size, code);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *owner, char *reason,
                                  size_t reason_size)
{
    (void)conf, (void)reason, (void)reason_size;
    rd_kafka_interceptor_add_on_request_sent(client, "neap", on_request, owner);
    return rd_kafka_interceptor_add_on_response_received(client, "neap", on_response, owner);
}

rd_kafka_t *kafka_client_create(kafka_owner *owner, kafka_role role, rd_kafka_conf_t *conf)
{
    owner->verbose = kafka_settings_given(owner->link->job, role, "debug") != NULL;
    rd_kafka_conf_set_opaque(conf, owner);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_throttle_cb(conf, on_throttle);
    kafka_connections_track(conf);
    rd_kafka_conf_interceptor_add_on_new(conf, "neap", on_new, owner);
    if (owner->link->oauth) {
        rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, on_token_wanted);
        rd_kafka_conf_enable_sasl_queue(conf, 1);
    }

    char reason[512];
    bool consumer = role == KAFKA_MEMBER || role == KAFKA_FETCHER;
    sigset_t previous = kafka_signals_block();
    rd_kafka_t *client =
        rd_kafka_new(consumer ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER, conf, reason, sizeof reason);
    if (client && owner->link->oauth)
        rd_kafka_error_destroy(rd_kafka_sasl_background_callbacks_enable(client));
    kafka_signals_restore(&previous);
    if (!client) {
        /* Before 2.13 its interceptors may be freed already, so it is left to the process, which is about to
         * end. */
        static rd_kafka_conf_t *volatile _Atomic abandoned;
        abandoned = conf;
        (void)abandoned;
        kafka_link_fail(owner->link, "the kafka.* settings do not make a %s: %s",
                        consumer ? "consumer" : "producer", reason);
    } else if (consumer) {
        rd_kafka_poll_set_consumer(client);
    }
    return client;
}

void kafka_client_tune(rd_kafka_t *client, const char *name, int64_t value)
{
    kafka_settings_put_number((rd_kafka_conf_t *)rd_kafka_conf(client), name, value);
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
        neap_error_set(fix, "the topic's max.message.bytes is too small, or could not be read; raise it, "
                            "or grant the DescribeConfigs permission on the topic, and start the job again");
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
