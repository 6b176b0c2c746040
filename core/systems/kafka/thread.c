#include "thread.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void kafka_lock(kafka_mutex *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

void kafka_unlock(kafka_mutex *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

void kafka_unlock_changed(kafka_mutex *lock)
{
    pthread_mutex_unlock(&lock->mutex);
    pthread_cond_broadcast(&lock->changed);
}

void kafka_wait(kafka_mutex *lock, int64_t timeout_ms)
{
    if (timeout_ms == NEAP_NEVER) {
        pthread_cond_wait(&lock->changed, &lock->mutex);
        return;
    }
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + (timeout_ms > 0 ? timeout_ms : 0) * 1000000;
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_cond_clockwait(&lock->changed, &lock->mutex, CLOCK_MONOTONIC, &until);
}

int64_t kafka_now_ms(void)
{
    return neap_real_us() / 1000;
}

void kafka_exit_out_of(const char *resource)
{
    neap_log(NEAP_LOG_ERROR, "the process has run out of %s", resource);
    _exit(EXIT_FAILURE);
}

pthread_t kafka_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (pthread_create(&thread, NULL, run, argument) != 0)
        kafka_exit_out_of("threads, or of address space for their stacks; see ulimit -u and ulimit -v");
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_setname_np(thread, name);
    return thread;
}
