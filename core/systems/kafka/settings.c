#include "settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "neap/text.h"

#define SESSION_MS 10000
#define HEARTBEAT_MS 1000
#define CHECKPOINT_TRANSACTION_MS 15000
#define BROKER_TRANSACTION_LIMIT_MS 900000

#define CONSUMERS (1U << KAFKA_MEMBER | 1U << KAFKA_FETCHER)
#define PRODUCERS (1U << KAFKA_PRODUCER | 1U << KAFKA_TRANSACTIONAL)
#define EVERY_ROLE (CONSUMERS | PRODUCERS)

/* A default that an older librdkafka does not know is left out. */
static const struct {
    unsigned roles;
    const char *name, *value;
} defaults[] = {
    {EVERY_ROLE, "socket.nagle.disable", "true"},
    {EVERY_ROLE, "socket.keepalive.enable", "true"},
    {EVERY_ROLE, "reconnect.backoff.ms", "20"},
    {EVERY_ROLE, "reconnect.backoff.max.ms", "1000"},
    {EVERY_ROLE, "enable.metrics.push", "false"},
    /* A frozen broker keeps its connections open, so only these make a handle ask another. */
    {EVERY_ROLE, "socket.timeout.ms", "10000"},
    {EVERY_ROLE, "socket.connection.setup.timeout.ms", "10000"},
    {EVERY_ROLE, "topic.metadata.refresh.interval.ms", "10000"},
    {EVERY_ROLE, "metadata.max.age.ms", "180000"},
    {1U << KAFKA_FETCHER, "metadata.max.age.ms", "900000"},
    {1U << KAFKA_FETCHER, "check.crcs", "true"},
    /* A partition that is opened waits for the long poll under way. */
    {1U << KAFKA_FETCHER, "fetch.wait.max.ms", "100"},
    {1U << KAFKA_FETCHER, "fetch.error.backoff.ms", "100"},
    {1U << KAFKA_FETCHER, "fetch.queue.backoff.ms", "5"},
    {1U << KAFKA_FETCHER, "queued.min.messages", "8000"},
    {1U << KAFKA_FETCHER, "queued.max.messages.kbytes", "4096"},
    {PRODUCERS, "linger.ms", "100"},
    {PRODUCERS, "queue.buffering.max.messages", "49152"},
    /* A transaction's first requests are refused until the one before it is quite over. */
    {PRODUCERS, "retry.backoff.ms", "5"},
    {1U << KAFKA_PRODUCER, "message.timeout.ms", "0"},
};

/* A job may repeat `value`, and nothing else. */
static const struct {
    unsigned roles;
    const char *name, *value, *reason;
} fixed[] = {
    {0, "bootstrap.servers", NULL, "give the brokers with --brokers"},
    {0, "metadata.broker.list", NULL, "give the brokers with --brokers"},
    {0, "group.id", NULL, "the group is <job name>-<job.id>"},
    {0, "group.instance.id", NULL, "set processor.id for static membership"},
    {0, "transactional.id", NULL, "it comes from processor.id, or from the state folder"},
    {0, "partitioner", NULL, "keys are placed as by Java's producer, unless a send names its partition"},
    {0, "auto.offset.reset", NULL, "use the stream's offset_default and on_offset_gap"},
    {0, "auto.commit.enable", "false", "only a checkpoint may commit offsets"},
    {0, "request.required.acks", "all", "a checkpoint must not pass output that can still be lost"},
    {0, "queuing.strategy", "fifo", "output keeps its order"},
    {0, "group.protocol.type", "consumer", "tasks are shared through a consumer group"},
    {0, "group.remote.assignor", NULL, "tasks are shared by the cooperative-sticky assignor"},
    {0, "enabled_events", NULL, "Neap handles the client's events"},
    {0, "log.queue", "false", "Neap handles the client's log"},
    {EVERY_ROLE, "allow.auto.create.topics", "false", "use --create-topics"},
    {CONSUMERS, "enable.auto.commit", "false", "only a checkpoint may commit offsets"},
    {CONSUMERS, "enable.auto.offset.store", "false", "only a checkpoint may commit offsets"},
    {CONSUMERS, "group.protocol", "classic", "tasks are shared by the cooperative-sticky assignor"},
    {1U << KAFKA_MEMBER, "partition.assignment.strategy", "cooperative-sticky",
     "tasks that stay must keep running through a rebalance"},
    {1U << KAFKA_FETCHER, "isolation.level", "read_committed", "aborted records must not be processed"},
    {1U << KAFKA_FETCHER, "enable.partition.eof", "true", "Neap must know when it is at the head"},
    {PRODUCERS, "enable.idempotence", "true", "a retry must not reorder or repeat output"},
    {PRODUCERS, "acks", "all", "a checkpoint must not pass output that can still be lost"},
    {PRODUCERS, "delivery.report.only.error", "true", "Neap handles the delivery reports"},
};

static const char *after(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

/* The property that a key sets, and for which roles; NULL if the key is not Kafka's. */
static const char *property_of(const char *key, unsigned *roles)
{
    const char *name = NULL;
    *roles = strcmp(key, KAFKA_TOKEN_COMMAND_KEY) == 0 ? 0
             : (name = after(key, "kafka.consumer."))  ? CONSUMERS
             : (name = after(key, "kafka.producer."))  ? PRODUCERS
             : (name = after(key, "kafka."))           ? EVERY_ROLE
                                                       : 0;
    return name;
}

const char *kafka_settings_given(const neap_job *job, kafka_role role, const char *name)
{
    const char *found = NULL;
    for (size_t i = 0; i < job->setting_count; i++) {
        unsigned roles;
        const char *property = property_of(job->settings[i].key, &roles);
        if (roles & 1U << role && strcmp(property, name) == 0 && (!found || roles != EVERY_ROLE))
            found = job->settings[i].value;
    }
    return found;
}

int64_t kafka_settings_given_number(const neap_job *job, kafka_role role, const char *name, int64_t fallback)
{
    const char *text = kafka_settings_given(job, role, name);
    char *end = NULL;
    int64_t number = text ? strtoll(text, &end, 0) : 0;
    return end != text ? number : fallback;
}

int64_t kafka_settings_number(const rd_kafka_conf_t *conf, const char *name)
{
    char text[32] = "";
    size_t size = sizeof text;
    rd_kafka_conf_get(conf, name, text, &size);
    return strtoll(text, NULL, 10);
}

void kafka_settings_put(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    char ignored[1];
    rd_kafka_conf_set(conf, name, value, ignored, sizeof ignored);
}

void kafka_settings_put_number(rd_kafka_conf_t *conf, const char *name, int64_t value)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%" PRId64, value);
    kafka_settings_put(conf, name, text);
}

/* Under exactly_once, a transaction stays open for a commit interval and the call that ends it. */
static int64_t longest_transaction_ms(const neap_job *job)
{
    if (!job->exactly_once)
        return 0;
    return neap_time_after(job->commit_ms, job->callback_timeout_ms > 0 ? job->callback_timeout_ms : 0);
}

static int64_t transaction_timeout_ms(const neap_job *job)
{
    int64_t needed_ms = neap_time_after(longest_transaction_ms(job), CHECKPOINT_TRANSACTION_MS);
    return kafka_settings_given_number(job, KAFKA_TRANSACTIONAL, "transaction.timeout.ms",
                                       neap_time_earlier(needed_ms, BROKER_TRANSACTION_LIMIT_MS));
}

void kafka_settings_put_transaction_timeout(rd_kafka_conf_t *conf, const neap_job *job, int64_t factor)
{
    int64_t timeout_ms = transaction_timeout_ms(job);
    if (!kafka_settings_given(job, KAFKA_TRANSACTIONAL, "transaction.timeout.ms"))
        timeout_ms = neap_time_earlier(timeout_ms * factor, BROKER_TRANSACTION_LIMIT_MS);
    kafka_settings_put_number(conf, "transaction.timeout.ms", timeout_ms);
    kafka_settings_put_number(conf, "message.timeout.ms", timeout_ms);
    if (!kafka_settings_given(job, KAFKA_TRANSACTIONAL, "socket.timeout.ms") &&
        timeout_ms < kafka_settings_number(conf, "socket.timeout.ms"))
        kafka_settings_put_number(conf, "socket.timeout.ms", timeout_ms);
}

/* These defaults give way to related keys of the user's, which librdkafka would find in conflict. */
static void put_consumer_defaults(rd_kafka_conf_t *conf, const neap_job *job, kafka_role role)
{
    int64_t poll_ms = kafka_settings_given_number(job, role, "max.poll.interval.ms", SESSION_MS);
    int64_t session_ms =
        kafka_settings_given_number(job, role, "session.timeout.ms", neap_time_earlier(poll_ms, SESSION_MS));
    kafka_settings_put_number(conf, "session.timeout.ms", session_ms);
    kafka_settings_put_number(conf, "heartbeat.interval.ms", neap_time_earlier(session_ms / 4, HEARTBEAT_MS));

    int64_t message_bytes = kafka_settings_given_number(job, role, "message.max.bytes", 0);
    kafka_settings_put_number(conf, "fetch.max.bytes",
                              message_bytes > (int64_t)NEAP_MIB ? message_bytes : (int64_t)NEAP_MIB);
}

static void put_given(rd_kafka_conf_t *conf, const neap_job *job, unsigned wanted_roles)
{
    for (size_t i = 0; i < job->setting_count; i++) {
        unsigned roles;
        const char *name = property_of(job->settings[i].key, &roles);
        if (roles == wanted_roles)
            kafka_settings_put(conf, name, job->settings[i].value);
    }
}

static void put_identity(rd_kafka_conf_t *conf, const kafka_context *context, kafka_role role)
{
    kafka_settings_put(conf, "bootstrap.servers", context->brokers);
    if (1U << role & CONSUMERS) {
        kafka_settings_put(conf, "group.id", context->group);
        kafka_settings_put(conf, "auto.offset.reset", "error");
    }
    /* Its readers take each request for metadata as a sign of trouble, and it must come before a fetch is
     * retried. */
    if (role == KAFKA_FETCHER) {
        kafka_settings_put(conf, "topic.metadata.refresh.interval.ms", "-1");
        kafka_settings_put(conf, "topic.metadata.refresh.fast.interval.ms", "10");
    }
    if (role == KAFKA_MEMBER) {
        /* The end of a log must include open transactions, or a restore would stop short of them. */
        kafka_settings_put(conf, "isolation.level", "read_uncommitted");
        if (context->job->processor_id)
            kafka_settings_put(conf, "group.instance.id", context->job->processor_id);
    }
    if (role == KAFKA_TRANSACTIONAL) {
        kafka_settings_put(conf, "transactional.id", context->transactional_id);
        kafka_settings_put_transaction_timeout(conf, context->job, 1);
    }
}

rd_kafka_conf_t *kafka_settings_create(const kafka_context *context, kafka_role role)
{
    bool consumer = 1U << role & CONSUMERS;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    kafka_settings_put(conf, "client.id", context->transactional_id);
    for (size_t i = 0; i < NEAP_COUNT(defaults); i++)
        if (defaults[i].roles & 1U << role)
            kafka_settings_put(conf, defaults[i].name, defaults[i].value);
    int64_t reconnect_ms = kafka_settings_given_number(context->job, role, "reconnect.backoff.ms", 0);
    if (reconnect_ms > 1000)
        kafka_settings_put_number(conf, "reconnect.backoff.max.ms", reconnect_ms);
    if (context->oauth)
        kafka_settings_put(conf, "sasl.mechanism", "OAUTHBEARER");
    if (consumer)
        put_consumer_defaults(conf, context->job, role);

    put_given(conf, context->job, EVERY_ROLE);
    put_given(conf, context->job, consumer ? CONSUMERS : PRODUCERS);

    for (size_t i = 0; i < NEAP_COUNT(fixed); i++)
        if (fixed[i].roles & 1U << role)
            kafka_settings_put(conf, fixed[i].name, fixed[i].value);
    put_identity(conf, context, role);
    return conf;
}

/* librdkafka lists its properties only as a table for people: each row starts with a name and a bar. */
static bool fail_unknown(const char *key, const char *name, neap_error *error)
{
    char *table = NULL;
    size_t table_size = 0;
    FILE *stream = open_memstream(&table, &table_size);
    if (!stream)
        return neap_fail(error, "unknown config key '%s'", key);
    rd_kafka_conf_properties_show(stream);
    (void)fclose(stream);

    const char *known[512];
    size_t count = 0;
    char *rest = NULL;
    for (char *row = strtok_r(table, "\n", &rest); row && count < NEAP_COUNT(known);
         row = strtok_r(NULL, "\n", &rest)) {
        if (row[0] >= 'a' && row[0] <= 'z' && strchr(row, '|')) {
            row[strcspn(row, " |")] = '\0';
            known[count++] = row;
        }
    }
    neap_error_set(error,
                   "unknown config key '%s': librdkafka %s has no such property; did you mean '%.*s%s'?", key,
                   rd_kafka_version_str(), (int)(name - key), key, neap_text_nearest(name, known, count));
    free(table);
    return false;
}

static bool check_key(const neap_setting *setting, const char *name, neap_error *error)
{
    /* librdkafka also takes a topic's properties with this prefix. */
    const char *bare = after(name, "topic.") ? after(name, "topic.") : name;
    bool unexpanded = strstr(setting->value, "${") != NULL;
    for (size_t i = 0; i < NEAP_COUNT(fixed); i++) {
        if (strcmp(bare, fixed[i].name) != 0)
            continue;
        const char *value = strcmp(setting->value, "-1") == 0 ? "all" : setting->value;
        if (fixed[i].value && (unexpanded || strcasecmp(value, fixed[i].value) == 0))
            return true;
        return neap_fail(error, "config key '%s' cannot be changed: %s", setting->key, fixed[i].reason);
    }

    char reason[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, setting->value, reason, sizeof reason);
    rd_kafka_conf_destroy(conf);
    if (result == RD_KAFKA_CONF_UNKNOWN)
        return fail_unknown(setting->key, name, error);
    if (result != RD_KAFKA_CONF_OK && !unexpanded)
        return neap_fail(error, "config key '%s': %s", setting->key, reason);
    return true;
}

static bool check_token_command(const neap_job *job, neap_error *error)
{
    if (!neap_job_setting(job, KAFKA_TOKEN_COMMAND_KEY))
        return true;
    const char *protocol = kafka_settings_given(job, KAFKA_MEMBER, "security.protocol");
    if (!protocol || (strncasecmp(protocol, "sasl_", strlen("sasl_")) != 0 && !strstr(protocol, "${")))
        return neap_fail(error, "config key '" KAFKA_TOKEN_COMMAND_KEY
                                "' needs kafka.security.protocol=SASL_SSL, or SASL_PLAINTEXT");
    const char *mechanism = kafka_settings_given(job, KAFKA_MEMBER, "sasl.mechanism");
    mechanism = mechanism ? mechanism : kafka_settings_given(job, KAFKA_MEMBER, "sasl.mechanisms");
    return !mechanism || strcmp(mechanism, "OAUTHBEARER") == 0 || strstr(mechanism, "${") ||
           neap_fail(error,
                     "config key '" KAFKA_TOKEN_COMMAND_KEY "' is for the mechanism OAUTHBEARER, not %s",
                     mechanism);
}

bool neap_kafka_check(const neap_job *job, neap_error *error)
{
    if (!check_token_command(job, error))
        return false;
    for (size_t i = 0; i < job->setting_count; i++) {
        unsigned roles;
        const char *name = property_of(job->settings[i].key, &roles);
        if (name && !check_key(&job->settings[i], name, error))
            return false;
    }
    if (transaction_timeout_ms(job) <= longest_transaction_ms(job))
        return neap_fail(error,
                         "under exactly_once, kafka.producer.transaction.timeout.ms (%" PRId64
                         ") must exceed task.callback.timeout.ms plus task.commit.ms (%" PRId64
                         "); raise the one, or lower the others",
                         transaction_timeout_ms(job), longest_transaction_ms(job));
    return true;
}
