/* Turns a job's kafka.* keys into librdkafka's configuration: Neap's defaults, then the user's keys, then the
 * settings on which the guarantees rest. */
#ifndef NEAP_KAFKA_SETTINGS_H
#define NEAP_KAFKA_SETTINGS_H

#include "context.h"

typedef enum {
    KAFKA_MEMBER,       /* The consumer that is in the group. It fetches nothing, and asks all questions. */
    KAFKA_FETCHER,      /* A consumer that is only assigned partitions. */
    KAFKA_PRODUCER,     /* Idempotent. */
    KAFKA_TRANSACTIONAL /* A producer too. */
} kafka_role;

/* The caller may add to it, and passes it to kafka_client_create. */
rd_kafka_conf_t *kafka_settings_create(const kafka_context *context, kafka_role role);
void kafka_settings_put(rd_kafka_conf_t *conf, const char *name, const char *value);
void kafka_settings_put_number(rd_kafka_conf_t *conf, const char *name, int64_t value);

/* Gives transactions `factor` times their usual timeout, unless the job sets one. */
void kafka_settings_put_transaction_timeout(rd_kafka_conf_t *conf, const neap_job *job, int64_t factor);

/* What the job sets for a role's property, or NULL. */
const char *kafka_settings_given(const neap_job *job, kafka_role role, const char *name);
int64_t kafka_settings_given_number(const neap_job *job, kafka_role role, const char *name, int64_t fallback);
/* The value in force, whoever set it, and under whichever of its names. */
int64_t kafka_settings_number(const rd_kafka_conf_t *conf, const char *name);

#endif
