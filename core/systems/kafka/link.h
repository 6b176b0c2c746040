/* What all parts of the Kafka system share: names, the mailbox to the run loop, and threads.
 *
 * Safe from any thread. librdkafka's callbacks may use a link after the job is gone, so they leave `job`
 * alone. */
#ifndef NEAP_KAFKA_LINK_H
#define NEAP_KAFKA_LINK_H

#include <librdkafka/rdkafka.h>
#include <pthread.h>
#include <stdatomic.h>

#include "neap/systems.h"

/* The longest that one blocking request may take, and so the longest that a stop waits for a worker. */
#define KAFKA_REQUEST_MS 5000
/* How often a waiting worker looks whether it should give up. */
#define KAFKA_GLANCE_MS 100

/* A mutex and its condition, on the monotonic clock. */
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
} kafka_monitor;

void kafka_monitor_init(kafka_monitor *monitor);
void kafka_monitor_free(kafka_monitor *monitor);
void kafka_lock(kafka_monitor *monitor);
void kafka_unlock(kafka_monitor *monitor);
/* Unlocks, and wakes all that wait. */
void kafka_unlock_changed(kafka_monitor *monitor);
/* With the lock held. May return early. */
void kafka_wait(kafka_monitor *monitor, int64_t timeout_ms);

int64_t kafka_now_ms(void);

/* Signals are for the run loop's thread: threads started between these two calls never get one. */
sigset_t kafka_signals_block(void);
void kafka_signals_restore(const sigset_t *previous);
pthread_t kafka_thread_start(const char *name, void *(*run)(void *), void *argument);

typedef struct kafka_notice kafka_notice;
typedef struct kafka_connection kafka_connection;

typedef struct {
    const neap_job *job;
    char *brokers, *group, *transactional_id; /* That is also the client id. */
    char *previous_id; /* The transactional id of the state folder's last user, or NULL. */
    const volatile sig_atomic_t *interrupted;
    int descriptor;
    atomic_bool signalled;
    atomic_bool started, stopping, failed;
    /* For 30 s, brokers let an expired token in and then hang up. That is no sign-in. */
    atomic_bool token_command_fails;
    struct kafka_oauth *oauth;          /* NULL without a token command. */
    _Atomic int64_t throttled_until_ms; /* As a broker last asked. */

    kafka_monitor monitor; /* Guards the rest. */
    kafka_notice *first, *last, *taken;
    kafka_connection *connections;
    neap_error failure;
    neap_error trouble;                   /* The latest reason why a broker could not be reached. */
    neap_error refusal;                   /* The latest reason why sign-in failed. */
    int64_t trouble_at_ms, refused_at_ms; /* 0 for none, and for a refusal that a sign-in has followed. */
    int64_t quiet_until_ms;
} kafka_link;

void kafka_link_init(kafka_link *link, const neap_job *job, const neap_kafka_options *options);
void kafka_link_free(kafka_link *link);

/* Makes `descriptor` readable. The loop calls `kafka_link_woken` before it looks for work. */
void kafka_link_wake(kafka_link *link);
void kafka_link_woken(kafka_link *link);

/* Queues a copy of `event` for the loop. */
void kafka_link_post(kafka_link *link, neap_event event);
/* The event's pointers hold until the next call. */
bool kafka_link_take(kafka_link *link, neap_event *event);
/* Posts FAILED, the first time only. */
__attribute__((format(printf, 2, 3))) void kafka_link_fail(kafka_link *link, const char *format, ...);

/* Whether a quota is in force, or was a moment ago. */
bool kafka_link_is_throttled(const kafka_link *link);

void kafka_link_stop(kafka_link *link);
/* False, at once, when the system is stopping. */
bool kafka_link_sleep(kafka_link *link, int64_t duration_ms);

#endif
