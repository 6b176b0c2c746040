/* Linked into the command only in a ThreadSanitizer build.
 *
 * librdkafka uses C11 threads, which glibc implements without passing through the pthread functions that
 * ThreadSanitizer intercepts. It would crash on such a thread, and miss the order that such a lock gives. So
 * these replace glibc's, by calling pthreads on the same objects: glibc gives the two the same layout. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

#define EXPORTED __attribute__((visibility("default")))

typedef struct {
    thrd_start_t run;
    void *argument;
} thread_start;

static int status_of(int code)
{
    return code == 0 ? thrd_success : code == ETIMEDOUT ? thrd_timedout : thrd_error;
}

static void *run_thread(void *argument)
{
    thread_start start = *(thread_start *)argument;
    free(argument);
    return (void *)(intptr_t)start.run(start.argument); // NOLINT(performance-no-int-to-ptr)
}

EXPORTED int thrd_create(thrd_t *thr, thrd_start_t func, void *arg)
{
    thread_start *start = malloc(sizeof *start);
    if (!start)
        return thrd_nomem;
    *start = (thread_start){func, arg};
    int code = pthread_create(thr, NULL, run_thread, start);
    if (code)
        free(start);
    return status_of(code);
}

EXPORTED int thrd_join(thrd_t thr, int *res)
{
    void *value;
    int code = pthread_join(thr, &value);
    if (!code && res)
        *res = (int)(intptr_t)value;
    return status_of(code);
}

EXPORTED int mtx_init(mtx_t *mutex, int type)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (type & mtx_recursive)
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    int code = pthread_mutex_init((pthread_mutex_t *)mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return status_of(code);
}

EXPORTED void mtx_destroy(mtx_t *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

EXPORTED int mtx_lock(mtx_t *mutex)
{
    return status_of(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

EXPORTED int mtx_unlock(mtx_t *mutex)
{
    return status_of(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

/* Waiting releases the mutex. Signalling orders nothing, so glibc's own will do. */
EXPORTED int cnd_wait(cnd_t *cond, mtx_t *mutex)
{
    return status_of(pthread_cond_wait((pthread_cond_t *)cond, (pthread_mutex_t *)mutex));
}

EXPORTED int cnd_timedwait(cnd_t *cond, mtx_t *mutex, const struct timespec *time_point)
{
    return status_of(pthread_cond_timedwait((pthread_cond_t *)cond, (pthread_mutex_t *)mutex, time_point));
}

/* suppressions.txt makes ThreadSanitizer ignore librdkafka's own calls, but it must still see these locks. */
#define CALL_FROM_HERE(name)                                                                                 \
    int __interceptor_##name(pthread_rwlock_t *lock);                                                        \
    EXPORTED int name(pthread_rwlock_t *lock)                                                                \
    {                                                                                                        \
        return __interceptor_##name(lock);                                                                   \
    }

CALL_FROM_HERE(pthread_rwlock_rdlock)
CALL_FROM_HERE(pthread_rwlock_wrlock)
CALL_FROM_HERE(pthread_rwlock_unlock)
