#include "client.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <syslog.h>
#include <unistd.h>

#define SCRAM_FIXED_VERSION 0x02060100

static int on_connect(int socket, const struct sockaddr *peer, int peer_size, const char *address,
                      void *callbacks)
{
    kafka_connections_add(&((kafka_callbacks *)callbacks)->context->connections, socket, address);
    return connect(socket, peer, (socklen_t)peer_size) == 0 || errno == EINPROGRESS ? 0 : errno;
}

static int on_close(int socket, void *callbacks)
{
    kafka_connections_remove(&((kafka_callbacks *)callbacks)->context->connections, socket);
    return close(socket);
}

static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
    kafka_callbacks *callbacks = rd_kafka_opaque(client);
    kafka_context *context = callbacks->context;
    if (level == LOG_DEBUG && callbacks->on_debug)
        callbacks->on_debug(callbacks, facility, text);
    if (level == LOG_DEBUG && !callbacks->verbose)
        return;
    /* Brokers close idle connections, which is reported at the level of information. */
    if (strcmp(facility, "FAIL") == 0 && level <= (context->started ? LOG_WARNING : LOG_INFO))
        kafka_connections_note_error(&context->connections, text, context->started && !context->stopping);
    neap_log(callbacks->verbose ? NEAP_LOG_INFO : NEAP_LOG_DEBUG, "librdkafka %s %s: %s",
             rd_kafka_name(client), facility, text);
}

/* Once the job runs, a refused connection may be a broker that is restarting, so the job waits. */
void kafka_client_on_error(rd_kafka_t *client, int code, const char *text, void *callbacks)
{
    (void)client;
    kafka_context *context = ((kafka_callbacks *)callbacks)->context;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && !kafka_oauth_is_failing(context->oauth))
        kafka_connections_note_auth(&context->connections, text);
    if (context->started)
        return;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION) {
        bool old_scram = rd_kafka_version() < SCRAM_FIXED_VERSION && strstr(text, "SCRAM");
        kafka_context_fail(context, "cannot log in to Kafka: %s; check %s%s", text,
                           context->oauth ? KAFKA_TOKEN_COMMAND_KEY
                                          : "kafka.sasl.mechanism and the credentials under kafka.sasl.*",
                           old_scram ? ". SCRAM against Kafka 4 needs librdkafka 2.6.1 or later" : "");
    } else if (code == RD_KAFKA_RESP_ERR__SSL) {
        kafka_context_fail(
            context, "cannot connect to Kafka with TLS: %s; check kafka.security.protocol and kafka.ssl.*",
            text);
    }
}

static void on_throttle(rd_kafka_t *client, const char *broker, int32_t broker_id, int duration_ms,
                        void *callbacks)
{
    (void)client, (void)broker, (void)broker_id;
    kafka_connections_note_throttle(&((kafka_callbacks *)callbacks)->context->connections, duration_ms);
}

static void on_token_wanted(rd_kafka_t *client, const char *config, void *callbacks)
{
    (void)config;
    kafka_context *context = ((kafka_callbacks *)callbacks)->context;
    neap_error error;
    if (kafka_oauth_refresh(context->oauth, client, &context->stopping, &error) || context->stopping)
        return;
    kafka_connections_note_auth(&context->connections, error.message);
    if (context->started)
        kafka_connections_note_error(&context->connections, error.message, true);
    else
        kafka_context_fail(context, "cannot log in to Kafka: %s", error.message);
}

static rd_kafka_resp_err_t on_request(rd_kafka_t *client, int socket, const char *broker, int32_t broker_id,
                                      int16_t kind, int16_t version, int32_t correlation, size_t size,
                                      void *argument)
{
    (void)client, (void)socket, (void)broker, (void)broker_id, (void)version, (void)correlation, (void)size;
    kafka_callbacks *callbacks = argument;
    /* A connection has a thread to itself, and goes on to other requests only if it signed in. */
    static _Thread_local bool signing_in;
    if (signing_in && kind != KAFKA_API_VERSIONS && kind != KAFKA_SASL_HANDSHAKE &&
        kind != KAFKA_SASL_AUTHENTICATE && !kafka_oauth_is_failing(callbacks->context->oauth))
        kafka_connections_note_auth(&callbacks->context->connections, NULL);
    signing_in = kind == KAFKA_SASL_AUTHENTICATE;
    if (callbacks->on_request)
        callbacks->on_request(callbacks, kind);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_response(rd_kafka_t *client, int socket, const char *broker, int32_t broker_id,
                                       int16_t kind, int16_t version, int32_t correlation, size_t size,
                                       int64_t round_trip_us, rd_kafka_resp_err_t code, void *argument)
{
    (void)socket, (void)broker, (void)broker_id, (void)version, (void)correlation, (void)round_trip_us;
    kafka_callbacks *callbacks = argument;
    if (callbacks->on_response)
        callbacks->on_response(callbacks, client, kind, size, code);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *argument,
                                  char *reason, size_t reason_size)
{
    (void)conf, (void)reason, (void)reason_size;
    kafka_callbacks *callbacks = argument;
    if (callbacks->on_acknowledgement)
        rd_kafka_interceptor_add_on_acknowledgement(client, "neap", callbacks->on_acknowledgement, callbacks);
    rd_kafka_interceptor_add_on_request_sent(client, "neap", on_request, callbacks);
    return rd_kafka_interceptor_add_on_response_received(client, "neap", on_response, callbacks);
}

void kafka_callbacks_init(kafka_callbacks *callbacks, kafka_callbacks given)
{
    *callbacks = given;
    callbacks->verbose = kafka_settings_given(given.context->job, given.role, "debug") != NULL;
}

rd_kafka_t *kafka_client_create(kafka_callbacks *callbacks, rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_opaque(conf, callbacks);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, kafka_client_on_error);
    rd_kafka_conf_set_throttle_cb(conf, on_throttle);
    rd_kafka_conf_set_connect_cb(conf, on_connect);
    rd_kafka_conf_set_closesocket_cb(conf, on_close);
    rd_kafka_conf_interceptor_add_on_new(conf, "neap", on_new, callbacks);
    if (callbacks->context->oauth) {
        rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, on_token_wanted);
        rd_kafka_conf_enable_sasl_queue(conf, 1);
    }

    char reason[512];
    bool consumer = callbacks->role == KAFKA_MEMBER || callbacks->role == KAFKA_FETCHER;
    rd_kafka_t *client =
        rd_kafka_new(consumer ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER, conf, reason, sizeof reason);
    if (client && callbacks->context->oauth)
        rd_kafka_error_destroy(rd_kafka_sasl_background_callbacks_enable(client));
    if (!client) {
        /* Before 2.13 its interceptors may be freed already, so it is left to the process, which is about to
         * end. */
        static rd_kafka_conf_t *volatile _Atomic abandoned;
        abandoned = conf;
        (void)abandoned;
        kafka_context_fail(callbacks->context, "the kafka.* settings do not make a %s: %s",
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

void kafka_client_request_metadata(rd_kafka_t *client, rd_kafka_topic_t *topic, int timeout_ms)
{
    const rd_kafka_metadata_t *metadata;
    if (rd_kafka_metadata(client, 0, topic, &metadata, timeout_ms) == RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_metadata_destroy(metadata);
}

/* NULL if trying again may cure it. The caller frees the text. */
static char *find_remedy(const kafka_context *context, rd_kafka_resp_err_t code, const char *operation)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return neap_format("grant this user the %s permission on the topic", operation);
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        return neap_format("grant this user the Read permission on the group '%s'", context->group);
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
        return neap_format(
            "state and exactly_once need transactions: grant this user the Write permission on "
            "transactional ids with the prefix '%s-'",
            context->group);
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return neap_format(
            "grant this user the %s permission on the topic, or IdempotentWrite on the cluster", operation);
    case RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID:
        return neap_format("another container has taken this processor.id; give each its own");
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
        return neap_format("set kafka.consumer.session.timeout.ms between the broker's "
                           "group.min.session.timeout.ms and group.max.session.timeout.ms");
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
        return neap_format("another program uses the group '%s'; stop it, or choose another job.id",
                           context->group);
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
        return neap_format("set kafka.producer.transaction.timeout.ms within the broker's "
                           "transaction.max.timeout.ms");
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return neap_format("the topic's max.message.bytes is too small, or could not be read; raise it, "
                           "or grant the DescribeConfigs permission on the topic, and start the job again");
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        return neap_format("a compacted topic takes only records that have a key");
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        return neap_format("send timestamps in milliseconds, within the topic's message.timestamp.* limits");
    case RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_COMMIT_OFFSET_SIZE:
        return neap_format("raise the broker's offset.metadata.max.bytes");
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        return neap_format("the topic was deleted, or its name is not valid");
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
        return neap_format("Neap needs brokers that speak Kafka 2.5 or later, with transactions");
    default:
        return NULL;
    }
}

bool kafka_fail_if_fatal(kafka_context *context, rd_kafka_resp_err_t code, const char *operation,
                         const char *action, ...)
{
    char *fix = find_remedy(context, code, operation);
    if (!fix)
        return false;
    neap_buffer what = {0};
    va_list arguments;
    va_start(arguments, action);
    neap_buffer_vprintf(&what, action, arguments);
    va_end(arguments);
    kafka_context_fail(context, "cannot %s (%s): %s", what.data, rd_kafka_err2str(code), fix);
    free(fix);
    neap_buffer_free(&what);
    return true;
}
