/* This container's identity in Kafka, and whether it has started, failed or is stopping. Every part of the
 * system holds the context.
 *
 * Safe from any thread. librdkafka's callbacks may use it after the job is gone, so they leave `job` alone.
 */
#ifndef NEAP_KAFKA_CONTEXT_H
#define NEAP_KAFKA_CONTEXT_H

#include "connections.h"
#include "event_queue.h"
#include "oauth.h"

typedef struct {
    const neap_job *job;
    char *brokers, *group, *transactional_id; /* That is also the client id. */
    char *previous_id; /* The transactional id of the state folder's last user, or NULL. */
    const volatile sig_atomic_t *interrupted;
    kafka_oauth *oauth; /* NULL without a token command. */
    kafka_events events;
    kafka_connections connections;

    kafka_mutex lock;
    atomic_bool started;  /* Loop. */
    atomic_bool stopping; /* Loop, under `lock`. */
    atomic_bool failed;   /* Any thread, under `lock`. */
    neap_error failure;   /* Likewise, once, before `failed`. */
} kafka_context;

void kafka_context_init(kafka_context *context, const neap_job *job, const neap_kafka_options *options);
void kafka_context_free(kafka_context *context);

/* From now on, a connection that fails is an outage to wait out, and no longer a fault in the config. */
void kafka_context_start(kafka_context *context);
/* Fails the job: posts FAILED, the first time only. */
__attribute__((format(printf, 2, 3))) void kafka_context_fail(kafka_context *context, const char *format,
                                                              ...);
void kafka_context_stop(kafka_context *context);
/* False, at once, when the system is stopping. */
bool kafka_context_sleep(kafka_context *context, int64_t duration_ms);

#endif
