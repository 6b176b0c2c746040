/* Threads, locks and time, for all parts of the Kafka system.
 *
 * A struct that threads share says of each field which thread writes it, and under which lock. "Loop" is the
 * run loop's thread, "broker" is any of librdkafka's broker threads, and the rest go by their names, without
 * "neap:". Any thread may read an atomic field. A field with no note is set once, before it is shared. */
#ifndef NEAP_KAFKA_THREAD_H
#define NEAP_KAFKA_THREAD_H

#include <pthread.h>
#include <stdatomic.h>

#include "neap/systems.h"

/* The longest that one blocking request may take, and so the longest that a stop waits for a worker. */
#define KAFKA_REQUEST_MS 5000
/* How often a waiting worker checks whether it should give up. */
#define KAFKA_POLL_MS 100

/* A mutex and its condition variable. On Linux, zeroed is initialized, and neither needs destroying. */
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
} kafka_mutex;

void kafka_lock(kafka_mutex *lock);
void kafka_unlock(kafka_mutex *lock);
/* Unlocks, and wakes all that wait. */
void kafka_unlock_changed(kafka_mutex *lock);
/* With the lock held. May return early. */
void kafka_wait(kafka_mutex *lock, int64_t timeout_ms);

/* Monotonic. */
int64_t kafka_now_ms(void);

/* Signals are for the loop, so the thread has them blocked, as librdkafka's have. */
pthread_t kafka_thread_start(const char *name, void *(*run)(void *), void *argument);
/* Exits as in a crash, for lack of something that a clean stop would need too. */
void kafka_exit_out_of(const char *resource);

#endif
