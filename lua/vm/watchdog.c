#include "watchdog.h"

#include <inttypes.h>
#include <lauxlib.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "neap/clock.h"
#include "neap/log.h"
#include "neap/task.h"

#define LATE_SIGNAL (SIGRTMIN + 5)

enum { LOOKS_PER_LIMIT = 16, LONGEST_TICK_MS = 1000, LATE_TICK_MS = 100, GRACE_MS = 3000 };

/* Written by the thread that runs scripts. */
static _Atomic uint64_t serial; /* Odd during a call. */
static _Atomic int64_t limit_ms;
static _Atomic uint64_t resumed_serial; /* Of the last call that was resumed, which had run for so long. */
static _Atomic int64_t resumed_ran_us;
static int64_t resumed_at_us;
static neap_time_limit *volatile watched;
static sigjmp_buf *volatile escape; /* Set during work that may be abandoned. */
static pthread_t script_thread;
static bool started;

/* Written by the watchdog. */
static _Atomic uint64_t late_serial;
static _Atomic uint64_t seen_serial; /* Of a call that it has seen run for so long. */
static _Atomic int64_t seen_ran_us;
static atomic_bool sleeping = true;
static sem_t wake;

/* What the late call was about, copied by the signal handler so that the watchdog reads nothing else. */
static struct {
    _Atomic uint64_t serial;
    bool has_task, has_record;
    int32_t partition;
    int64_t offset;
    char stream[256];
} culprit;

static void interrupt(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    if (!watched->late) {
        lua_sethook(L, NULL, 0, 0); /* Left over from an earlier call. */
        return;
    }
    neap_site_capture(watched->site, L, 0);
    neap_site_pin(watched->site, true);
    /* Lua takes this message for a lack of memory, and so runs no xpcall handler. One that ran inside a hook
     * could not be interrupted. */
    lua_pushliteral(L, "not enough memory");
    lua_error(L);
}

void neap_watchdog_follow(lua_State *coroutine)
{
    watched->running = coroutine;
    if (watched->late)
        lua_sethook(coroutine, interrupt, LUA_MASKCOUNT, 1);
}

static void note_culprit(void)
{
    const neap_call_args *call = watched->call;
    culprit.has_task = call && call->task;
    culprit.has_record = call && call->record_count > 0;
    if (culprit.has_task)
        culprit.partition = neap_task_partition(call->task);
    if (culprit.has_record) {
        culprit.offset = call->records[0]->offset;
        strncpy(culprit.stream, watched->job->sources[call->records[0]->source].id,
                sizeof culprit.stream - 1);
    }
}

static void on_late_signal(int number)
{
    (void)number;
    uint64_t current = atomic_load(&serial);
    if (current % 2 == 0 || current != atomic_load(&late_serial))
        return; /* The call ended meanwhile. */
    if (!watched->late) {
        note_culprit();
        atomic_store(&culprit.serial, current);
    }
    watched->late = true;
    if (watched->running)
        neap_watchdog_follow(watched->running);
    sigjmp_buf *target = escape;
    escape = NULL;
    if (target)
        siglongjmp(*target, 1);
}

static void give_up(uint64_t call, int64_t allowed_ms)
{
    neap_error what;
    bool known = atomic_load(&culprit.serial) == call;
    if (known && culprit.has_record)
        neap_error_set(&what, "the call for stream '%s', partition %" PRId32 ", offset %" PRId64,
                       culprit.stream, culprit.partition, culprit.offset);
    else if (known && culprit.has_task)
        neap_error_set(&what, "a call of the task for partition %" PRId32, culprit.partition);
    else
        neap_error_set(&what, "the job's code");
    neap_log(NEAP_LOG_ERROR,
             "%s passed task.callback.timeout.ms (%" PRId64 " ms) and cannot be interrupted, so the process "
             "exits; look for a slow pattern, a blocking call with no timeout of its own, or a loop in __gc",
             what.message, allowed_ms);
    _exit(1);
}

/* Returns how long it waited. A process that was frozen gets that time back. */
static int64_t wait_us(int64_t tick_ms)
{
    int64_t began_us = neap_real_us();
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + tick_ms * 1000000;
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    sem_clockwait(&wake, CLOCK_MONOTONIC, &until);
    return neap_time_earlier(neap_real_us() - began_us, 2 * tick_ms * 1000);
}

static int64_t tick_of(int64_t allowed_ms)
{
    return neap_time_earlier(allowed_ms > 0 ? allowed_ms / LOOKS_PER_LIMIT + 1 : NEAP_NEVER, LONGEST_TICK_MS);
}

static int64_t ran_before_us(uint64_t call)
{
    return atomic_load(&resumed_serial) == call ? atomic_load(&resumed_ran_us) : 0;
}

static void *watch(void *unused)
{
    (void)unused;
    uint64_t seen = 0;
    int64_t running_us = 0, late_us = 0;
    for (;;) {
        int64_t allowed_ms = atomic_load(&limit_ms);
        int64_t waited_us =
            wait_us(neap_time_earlier(tick_of(allowed_ms), late_us ? LATE_TICK_MS : LONGEST_TICK_MS));

        uint64_t current = atomic_load(&serial);
        allowed_ms = atomic_load(&limit_ms);
        if (current != seen) {
            seen = current;
            running_us = ran_before_us(current);
            late_us = 0;
        } else if (current % 2 == 0 || allowed_ms <= 0) {
            /* Sleep is announced a tick ahead, so a call that missed the news shows in the count by then,
             * and calls need no fence. */
            if (atomic_exchange(&sleeping, true))
                sem_wait(&wake);
        } else if (running_us / 1000 < allowed_ms && (running_us += waited_us) / 1000 < allowed_ms) {
            atomic_store(&seen_ran_us, running_us);
            atomic_store(&seen_serial, current);
        } else if (late_us / 1000 < GRACE_MS) {
            late_us += late_us ? waited_us : 1;
            atomic_store(&late_serial, current);
            pthread_kill(script_thread, LATE_SIGNAL);
        } else {
            give_up(current, allowed_ms);
        }
    }
    return NULL;
}

static void start(void)
{
    script_thread = pthread_self();
    sem_init(&wake, 0, 0);
    /* With no SA_RESTART, the signal also ends a late call's blocking read. */
    struct sigaction action = {.sa_handler = on_late_signal};
    sigaction(LATE_SIGNAL, &action, NULL);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, watch, NULL);
    sigdelset(&before, LATE_SIGNAL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (failure) {
        neap_log(NEAP_LOG_WARN, "task.callback.timeout.ms is not enforced: cannot start a thread: %s",
                 strerror(failure));
    } else {
        pthread_setname_np(thread, "neap-watchdog");
        pthread_detach(thread);
    }
    started = true;
}

__attribute__((cold)) static void rouse(int64_t allowed_ms)
{
    atomic_store(&limit_ms, allowed_ms);
    atomic_store(&sleeping, false);
    if (!started)
        start();
    sem_post(&wake);
}

static void count(void)
{
    atomic_store_explicit(&serial, atomic_load_explicit(&serial, memory_order_relaxed) + 1,
                          memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

void neap_watchdog_configure(neap_time_limit *limit, int64_t timeout_ms, neap_site *site, const neap_job *job)
{
    *limit = (neap_time_limit){.timeout_ms = timeout_ms, .site = site, .job = job};
}

void neap_watchdog_begin(neap_time_limit *limit, lua_State *L, const neap_call_args *call)
{
    limit->running = L;
    limit->late = false;
    limit->call = call;
    watched = limit;
    count();
    if (atomic_load_explicit(&sleeping, memory_order_relaxed) ||
        atomic_load_explicit(&limit_ms, memory_order_relaxed) != limit->timeout_ms)
        rouse(limit->timeout_ms);
}

void neap_watchdog_resume(neap_time_limit *limit, lua_State *L, const neap_call_args *call, int64_t ran_us)
{
    atomic_store(&resumed_ran_us, ran_us);
    atomic_store(&resumed_serial, atomic_load(&serial) + 1);
    resumed_at_us = neap_real_us();
    neap_watchdog_begin(limit, L, call);
    if (limit->timeout_ms > 0 && ran_us / 1000 >= limit->timeout_ms)
        limit->late = true;
    neap_watchdog_follow(L);
}

/* Only a resumed call has read the clock. The watchdog's own count, which leaves out a freeze, bounds that.
 */
int64_t neap_watchdog_ran_us(void)
{
    uint64_t call = atomic_load(&serial);
    int64_t before_us = ran_before_us(call);
    int64_t seen_us = atomic_load(&seen_serial) == call ? atomic_load(&seen_ran_us) : before_us;
    if (atomic_load(&resumed_serial) != call)
        return seen_us;
    return neap_time_earlier(before_us + neap_real_us() - resumed_at_us,
                             seen_us + 2 * tick_of(watched->timeout_ms) * 1000);
}

void neap_watchdog_end(void)
{
    if (atomic_load_explicit(&serial, memory_order_relaxed) % 2 == 1)
        count();
}

bool neap_watchdog_is_late(void)
{
    return atomic_load_explicit(&serial, memory_order_relaxed) % 2 == 1 && watched->late;
}

void neap_watchdog_check(lua_State *L)
{
    if (neap_watchdog_is_late())
        interrupt(L, NULL);
}

void neap_watchdog_run_abandonable(void (*work)(void *), void *argument)
{
    sigjmp_buf here;
    if (sigsetjmp(here, 0) == 0) { /* Saving the signal mask would cost a system call each time. */
        escape = &here;
        work(argument);
        escape = NULL;
        return;
    }
    sigset_t late;
    sigemptyset(&late);
    sigaddset(&late, LATE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &late, NULL);
}
