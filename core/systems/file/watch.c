#include "watch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "neap/clock.h"

#define RECHECK_US 1000000

bool neap_file_watch_open(neap_file_watch *watch, neap_error *error)
{
    *watch = (neap_file_watch){
        .descriptor = epoll_create1(EPOLL_CLOEXEC), .notifier = -1, .recheck_us = NEAP_NEVER};
    return watch->descriptor >= 0 || neap_fail(error, "cannot wait for input: %s", strerror(errno));
}

void neap_file_watch_close(neap_file_watch *watch)
{
    if (watch->notifier >= 0)
        close(watch->notifier);
    if (watch->descriptor >= 0)
        close(watch->descriptor);
}

static bool arm_descriptor(const neap_file_watch *watch, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
    return epoll_ctl(watch->descriptor, EPOLL_CTL_MOD, descriptor, &event) == 0 ||
           epoll_ctl(watch->descriptor, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

void neap_file_watch_arm(neap_file_watch *watch, const neap_lines *lines)
{
    watch->waiting = true;
    if (!lines->seekable && arm_descriptor(watch, lines->descriptor))
        return;
    watch->recheck_us = neap_time_earlier(watch->recheck_us, neap_real_us() + RECHECK_US);
    if (watch->notifier < 0)
        watch->notifier = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->notifier < 0)
        return;

    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", lines->descriptor);
    int added = inotify_add_watch(watch->notifier, path, IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF);
    /* A write that came just before a new watch is not reported, so look once more. */
    if (added > watch->newest_watch) {
        watch->newest_watch = added;
        watch->recheck_us = 0;
    }
    (void)arm_descriptor(watch, watch->notifier);
}

bool neap_file_watch_fired(neap_file_watch *watch)
{
    struct epoll_event events[16];
    bool fired = false;
    if (!watch->waiting)
        return false;
    while (epoll_wait(watch->descriptor, events, NEAP_COUNT(events), 0) > 0)
        fired = true;
    if (!fired && neap_real_us() < watch->recheck_us)
        return false;

    char notices[4 * NEAP_KIB];
    while (watch->notifier >= 0 && read(watch->notifier, notices, sizeof notices) > 0)
        continue;
    watch->recheck_us = NEAP_NEVER;
    return true;
}

int64_t neap_file_watch_due_in_ms(const neap_file_watch *watch)
{
    if (watch->recheck_us == NEAP_NEVER)
        return NEAP_NEVER;
    int64_t left_us = watch->recheck_us - neap_real_us();
    return left_us > 0 ? left_us / 1000 + 1 : 0;
}
