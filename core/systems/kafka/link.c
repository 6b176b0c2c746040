#include "link.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define THROTTLE_MEMORY_MS 15000

struct kafka_notice {
    kafka_notice *next;
    neap_event event;
    char *message;
    int32_t partitions[];
};

void kafka_monitor_init(kafka_monitor *monitor)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&monitor->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&monitor->mutex, NULL);
}

void kafka_monitor_free(kafka_monitor *monitor)
{
    pthread_cond_destroy(&monitor->changed);
    pthread_mutex_destroy(&monitor->mutex);
}

void kafka_lock(kafka_monitor *monitor)
{
    pthread_mutex_lock(&monitor->mutex);
}

void kafka_unlock(kafka_monitor *monitor)
{
    pthread_mutex_unlock(&monitor->mutex);
}

void kafka_unlock_changed(kafka_monitor *monitor)
{
    pthread_mutex_unlock(&monitor->mutex);
    pthread_cond_broadcast(&monitor->changed);
}

void kafka_wait(kafka_monitor *monitor, int64_t timeout_ms)
{
    if (timeout_ms == NEAP_NEVER) {
        pthread_cond_wait(&monitor->changed, &monitor->mutex);
        return;
    }
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + (timeout_ms > 0 ? timeout_ms : 0) * 1000000;
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_cond_timedwait(&monitor->changed, &monitor->mutex, &until);
}

int64_t kafka_now_ms(void)
{
    return neap_real_us() / 1000;
}

sigset_t kafka_signals_block(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    return previous;
}

void kafka_signals_restore(const sigset_t *previous)
{
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}

/* No clean stop can do without these, so it ends as in a crash. */
static void out_of(const char *resource)
{
    neap_log(NEAP_LOG_ERROR, "the process has run out of %s", resource);
    _exit(EXIT_FAILURE);
}

pthread_t kafka_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    sigset_t previous = kafka_signals_block();
    if (pthread_create(&thread, NULL, run, argument) != 0)
        out_of("threads, or of address space for their stacks; see ulimit -u and ulimit -v");
    kafka_signals_restore(&previous);
    pthread_setname_np(thread, name);
    return thread;
}

void kafka_link_init(kafka_link *link, const neap_job *job, const neap_kafka_options *options)
{
    const neap_state_folder *folder = job->processor_id ? NULL : options->folder;
    const char *identity = folder ? folder->id : options->processor_id;
    *link = (kafka_link){.job = job,
                         .brokers = neap_strdup(options->brokers),
                         .group = neap_strdup(job->group),
                         .transactional_id = neap_format("%s-%s", job->group, identity),
                         .interrupted = options->interrupted,
                         .descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (folder && folder->previous_id[0])
        link->previous_id = neap_format("%s-%s", job->group, folder->previous_id);
    if (link->descriptor < 0)
        out_of("file descriptors; see ulimit -n");
    kafka_monitor_init(&link->monitor);
}

void kafka_link_free(kafka_link *link)
{
    for (neap_event event; kafka_link_take(link, &event);)
        continue;
    kafka_monitor_free(&link->monitor);
    close(link->descriptor);
    free(link->brokers);
    free(link->group);
    free(link->transactional_id);
    free(link->previous_id);
}

void kafka_link_wake(kafka_link *link)
{
    if (!atomic_exchange(&link->signalled, true))
        eventfd_write(link->descriptor, 1);
}

void kafka_link_woken(kafka_link *link)
{
    /* The flag stays up until its write has arrived, or the descriptor would stay readable for ever. */
    eventfd_t count;
    if (link->signalled && eventfd_read(link->descriptor, &count) == 0)
        link->signalled = false;
}

void kafka_link_post(kafka_link *link, neap_event event)
{
    size_t size = event.partition_count * sizeof *event.partitions;
    kafka_notice *notice = neap_alloc(1, sizeof *notice + size);
    if (size > 0)
        memcpy(notice->partitions, event.partitions, size);
    notice->message = event.message ? neap_strdup(event.message) : NULL;
    notice->event = (neap_event){event.kind, notice->partitions, event.partition_count, notice->message};

    kafka_lock(&link->monitor);
    *(link->first ? &link->last->next : &link->first) = notice;
    link->last = notice;
    kafka_unlock(&link->monitor);
    kafka_link_wake(link);
}

bool kafka_link_take(kafka_link *link, neap_event *event)
{
    kafka_lock(&link->monitor);
    if (link->taken)
        free(link->taken->message);
    free(link->taken);
    kafka_notice *notice = link->taken = link->first;
    if (notice) {
        link->first = notice->next;
        *event = notice->event;
    }
    kafka_unlock(&link->monitor);
    return notice != NULL;
}

void kafka_link_fail(kafka_link *link, const char *format, ...)
{
    kafka_lock(&link->monitor);
    bool first = !link->failed;
    if (first) {
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(link->failure.message, sizeof link->failure.message, format, arguments);
        va_end(arguments);
        link->failed = true;
    }
    kafka_unlock(&link->monitor);
    if (first)
        kafka_link_post(link, (neap_event){.kind = NEAP_EVENT_FAILED, .message = link->failure.message});
}

bool kafka_link_is_throttled(const kafka_link *link)
{
    return link->throttled_until_ms && kafka_now_ms() < link->throttled_until_ms + THROTTLE_MEMORY_MS;
}

void kafka_link_stop(kafka_link *link)
{
    kafka_lock(&link->monitor);
    link->stopping = true;
    kafka_unlock_changed(&link->monitor);
}

bool kafka_link_sleep(kafka_link *link, int64_t duration_ms)
{
    kafka_lock(&link->monitor);
    if (!link->stopping)
        kafka_wait(&link->monitor, duration_ms);
    kafka_unlock(&link->monitor);
    return !link->stopping;
}
