#include "timers.h"

#include <bsd/sys/tree.h>
#include <stdlib.h>
#include <uthash.h>

#include "task.h"

/* The store holds KEY_TAG key -> time, to replace a timer, and CLOCK_TAG time key -> "", to find the next. An
 * event timer has EVENT_TAG after the first time, and in place of CLOCK_TAG. */
#define KEY_TAG 'k'
#define CLOCK_TAG 't'
#define EVENT_TAG 'e'
#define TIME_BYTES 8
#define TIME_PREFIX (1 + TIME_BYTES)
/* A continuation is the callback that is due before any other timer can be. */
#define CONTINUATION_KEY "__neap.continuation"
#define CONTINUATION_MS INT64_MIN

typedef struct timer {
    UT_hash_handle hh;
    RB_ENTRY(timer) node;
    int64_t at_ms, token;
    uint64_t serial; /* Breaks ties in the order of scheduling. */
    size_t key_size;
    char key[];
} timer;

typedef struct {
    timer *subject;
    bool added;
} timer_change;

typedef struct {
    enum { UNSCHEDULE, SCHEDULE, SCHEDULE_EVENT } action;
    int64_t at_ms, token;
} timer_order;

/* The earliest durable timer of one kind. */
typedef struct {
    char tag;
    bool known;
    int64_t at_ms;
    neap_buffer key;
} earliest;

struct neap_timers {
    neap_task *task;
    timer *by_key;
    RB_HEAD(timer_tree, timer) by_time;
    uint64_t serial;

    neap_store *store; /* NULL if the task has no on_timer. */
    earliest by_clock, by_event;
    uint32_t other_events_set;
    neap_buffer described_key;
};

static int compare_timers(const timer *a, const timer *b)
{
    if (a->at_ms != b->at_ms)
        return a->at_ms < b->at_ms ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

RB_GENERATE_INTERNAL(timer_tree, timer, node, compare_timers, __attribute__((unused)) static)

static void index_timer(neap_timers *timers, timer *subject, bool present)
{
    if (present) {
        HASH_ADD_KEYPTR(hh, timers->by_key, subject->key, subject->key_size, subject);
        RB_INSERT(timer_tree, &timers->by_time, subject);
    } else {
        HASH_DEL(timers->by_key, subject);
        RB_REMOVE(timer_tree, &timers->by_time, subject);
    }
}

static void change_timer(neap_timers *timers, neap_timer_changes *staged, timer *subject, bool added)
{
    index_timer(timers, subject, added);
    neap_buffer_append(&staged->changes, &(timer_change){subject, added}, sizeof(timer_change));
}

static bool pop_change(neap_timer_changes *staged, timer_change *change)
{
    if (staged->changes.size == 0)
        return false;
    staged->changes.size -= sizeof *change;
    memcpy(change, staged->changes.data + staged->changes.size, sizeof *change);
    return true;
}

static bool next_deferred(neap_bytes *deferred, timer_order *order, neap_bytes *key)
{
    neap_bytes packed;
    return neap_pairs_next(deferred, &packed, key) && memcpy(order, packed.data, sizeof *order);
}

static void forget_callback(const neap_timers *timers, int64_t token)
{
    neap_host *host = timers->task->env->host;
    if (token)
        host->methods->forget_callback(host, timers->task, token);
}

static void release_timer(neap_timers *timers, timer *subject)
{
    forget_callback(timers, subject->token);
    free(subject);
}

void neap_timers_accept(neap_timers *timers, neap_timer_changes *staged)
{
    for (timer_change change; pop_change(staged, &change);)
        if (!change.added)
            release_timer(timers, change.subject);
}

void neap_timers_undo(neap_timers *timers, neap_timer_changes *staged)
{
    for (timer_change change; pop_change(staged, &change);) {
        index_timer(timers, change.subject, !change.added);
        if (change.added)
            release_timer(timers, change.subject);
    }
    timer_order order;
    for (neap_bytes rest = neap_buffer_bytes(&staged->deferred), key; next_deferred(&rest, &order, &key);)
        forget_callback(timers, order.token);
    staged->deferred.size = 0;
}

neap_timers *neap_timers_create(neap_task *task)
{
    neap_timers *timers = neap_alloc(1, sizeof *timers);
    timers->task = task;
    timers->by_clock.tag = CLOCK_TAG;
    timers->by_event.tag = EVENT_TAG;
    const neap_job *job = task->env->job;
    for (int i = 0; i < job->store_count; i++)
        if (strcmp(job->stores[i].name, NEAP_TIMER_STORE) == 0)
            timers->store = neap_task_store(task, i);
    return timers;
}

void neap_timers_destroy(neap_timers *timers)
{
    if (!timers)
        return;
    timer *subject = timers->by_key;
    HASH_CLEAR(hh, timers->by_key);
    while (subject) {
        timer *next = subject->hh.next;
        free(subject);
        subject = next;
    }
    neap_buffer_free(&timers->by_clock.key);
    neap_buffer_free(&timers->by_event.key);
    neap_buffer_free(&timers->described_key);
    free(timers);
}

typedef struct {
    char bytes[TIME_PREFIX + NEAP_KEY_LIMIT];
} stored_key;

/* With `time`, the key under which the timer is found by time; without, by name. */
static neap_bytes store_key(stored_key *room, char tag, const char *time, neap_bytes key)
{
    size_t prefix = time ? TIME_PREFIX : 1;
    room->bytes[0] = tag;
    if (time)
        memcpy(room->bytes + 1, time, TIME_BYTES);
    memcpy(room->bytes + prefix, key.data, key.size);
    return (neap_bytes){room->bytes, prefix + key.size};
}

static bool delete_durable(neap_timers *timers, neap_bytes key, neap_error *error)
{
    stored_key by_name;
    stored_key by_time;
    neap_bytes name = store_key(&by_name, KEY_TAG, NULL, key);
    neap_bytes time;
    if (!neap_store_get(timers->store, name, &time, error))
        return false;
    if (time.size < TIME_BYTES)
        return true;
    earliest *kind = time.size > TIME_BYTES ? &timers->by_event : &timers->by_clock;
    kind->known &= neap_key_to_integer(time.data) > kind->at_ms;
    return neap_store_delete(timers->store, store_key(&by_time, kind->tag, time.data, key), error) &&
           neap_store_delete(timers->store, name, error);
}

static bool put_durable(neap_timers *timers, earliest *kind, neap_bytes key, int64_t at_ms, neap_error *error)
{
    stored_key room;
    char time[TIME_BYTES + 1] = {[TIME_BYTES] = EVENT_TAG};
    neap_key_from_integer(time, at_ms);
    kind->known &= at_ms > kind->at_ms;
    return neap_store_put(timers->store, store_key(&room, KEY_TAG, NULL, key),
                          (neap_bytes){time, TIME_BYTES + (kind->tag == EVENT_TAG)}, error) &&
           neap_store_put(timers->store, store_key(&room, kind->tag, time, key), neap_bytes_of(""), error);
}

bool neap_timers_cancel(neap_timers *timers, neap_timer_changes *staged, neap_bytes key, neap_error *error)
{
    timer *found;
    HASH_FIND(hh, timers->by_key, key.data, key.size, found);
    if (found)
        change_timer(timers, staged, found, false);
    return found || !timers->store || delete_durable(timers, key, error);
}

static bool carry_out(neap_task *task, timer_order order, neap_bytes key, neap_error *error)
{
    neap_timers *timers = task->code.timers;
    neap_call *call = task->calls.running;
    if (!neap_timers_cancel(timers, &call->effects.timers, key, error))
        return false;
    if (order.action == UNSCHEDULE)
        return true;
    if (order.action == SCHEDULE_EVENT) {
        timers->other_events_set += !call->args.key.data || !neap_bytes_equal(call->args.key, key);
        return put_durable(timers, &timers->by_event, key, order.at_ms, error);
    }
    if (order.at_ms <= neap_clock_wall_ms(task->env->clock))
        neap_env_interrupt(task->env);
    if (!order.token)
        return put_durable(timers, &timers->by_clock, key, order.at_ms, error);

    timer *added = neap_alloc(1, sizeof *added + key.size);
    *added =
        (timer){.at_ms = order.at_ms, .token = order.token, .serial = timers->serial++, .key_size = key.size};
    memcpy(added->key, key.data, key.size);
    change_timer(timers, &call->effects.timers, added, true);
    return true;
}

static bool stage(neap_task *task, timer_order order, neap_bytes key, neap_error *error)
{
    neap_call *call = task->calls.running;
    if (order.action != UNSCHEDULE && !order.token && !task->code.timers->store)
        return neap_fail(error,
                         "a timer without a callback arrives at on_timer, and the task has no such method");
    if (key.size > NEAP_KEY_LIMIT)
        return neap_fail(error, "a timer's key may have %d bytes, not %zu", NEAP_KEY_LIMIT, key.size);
    if (!call->run.is_ahead)
        return carry_out(task, order, key, error);
    neap_pairs_append(&call->effects.timers.deferred, (neap_bytes){(const char *)&order, sizeof order}, key);
    return true;
}

void neap_timers_resume(neap_task *task, neap_timer_changes *staged)
{
    neap_timers *timers = task->code.timers;
    neap_error error; /* The state keeps it as its fault. */
    timer_order order;
    timers->by_clock.known = timers->by_event.known = false;
    for (neap_bytes rest = neap_buffer_bytes(&staged->deferred), key; next_deferred(&rest, &order, &key);)
        (void)carry_out(task, order, key, &error);
    staged->deferred.size = 0;
}

bool neap_task_unschedule(neap_task *task, neap_bytes key, neap_error *error)
{
    return stage(task, (timer_order){.action = UNSCHEDULE}, key, error);
}

bool neap_task_schedule_event(neap_task *task, neap_bytes key, int64_t at_ms, neap_error *error)
{
    at_ms = neap_time_later(neap_time_earlier(at_ms, NEAP_TIME_LIMIT_MS), -NEAP_TIME_LIMIT_MS);
    return stage(task, (timer_order){SCHEDULE_EVENT, at_ms, 0}, key, error);
}

bool neap_task_schedule(neap_task *task, neap_bytes key, int64_t at_ms, int64_t token, neap_error *error)
{
    return stage(task, (timer_order){SCHEDULE, neap_time_later(at_ms, CONTINUATION_MS + 1), token}, key,
                 error);
}

bool neap_task_continue(neap_task *task, int64_t token, neap_error *error)
{
    return stage(task, (timer_order){SCHEDULE, CONTINUATION_MS, token}, neap_bytes_of(CONTINUATION_KEY),
                 error);
}

bool neap_timers_has_continuation(neap_timers *timers)
{
    const timer *first = RB_MIN(timer_tree, &timers->by_time);
    return first && first->at_ms == CONTINUATION_MS;
}

/* The stored key of the first timer from `from_ms` on, or nil. A failure here is the engine's, which the loop
 * finds as the state's fault. */
static neap_bytes seek_durable(neap_timers *timers, char tag, int64_t from_ms)
{
    char from[TIME_PREFIX] = {tag};
    neap_key_from_integer(from + 1, from_ms);
    neap_bytes key;
    neap_bytes value;
    neap_error ignored;
    bool found =
        timers->store &&
        neap_store_seek(timers->store, (neap_bytes){from, sizeof from}, false, &key, &value, &ignored) &&
        key.size >= TIME_PREFIX && key.data[0] == tag;
    return found ? key : NEAP_NIL;
}

__attribute__((noinline)) static void find_durable(neap_timers *timers, earliest *kind)
{
    neap_bytes key = seek_durable(timers, kind->tag, INT64_MIN);
    kind->known = true;
    kind->at_ms = key.data ? neap_key_to_integer(key.data + 1) : NEAP_NEVER;
    kind->key.size = 0;
    if (key.data)
        neap_buffer_append(&kind->key, key.data + TIME_PREFIX, key.size - TIME_PREFIX);
}

int64_t neap_timers_next(neap_timers *timers)
{
    if (!timers->by_clock.known)
        find_durable(timers, &timers->by_clock);
    const timer *first = RB_MIN(timer_tree, &timers->by_time);
    return first ? neap_time_earlier(first->at_ms, timers->by_clock.at_ms) : timers->by_clock.at_ms;
}

int64_t neap_timers_next_event(neap_timers *timers)
{
    if (!timers->by_event.known)
        find_durable(timers, &timers->by_event);
    return timers->by_event.at_ms;
}

/* A store seeks only forwards, so this halves the range. */
int64_t neap_timers_last_event(neap_timers *timers)
{
    int64_t last_ms = neap_timers_next_event(timers), beyond_ms = NEAP_TIME_LIMIT_MS + 1;
    while (last_ms < beyond_ms - 1) {
        int64_t middle_ms = last_ms + (beyond_ms - last_ms) / 2;
        *(seek_durable(timers, EVENT_TAG, middle_ms).data ? &last_ms : &beyond_ms) = middle_ms;
    }
    return last_ms;
}

uint32_t neap_timers_other_events_set(const neap_timers *timers)
{
    return timers->other_events_set;
}

static neap_call_args describe(neap_timers *timers, neap_bytes key, int64_t token)
{
    timers->described_key.size = 0;
    neap_buffer_append(&timers->described_key, key.data, key.size);
    return (neap_call_args){.kind = token ? NEAP_CALL_CALLBACK : NEAP_CALL_TIMER,
                            .task = timers->task,
                            .key = neap_buffer_bytes(&timers->described_key),
                            .token = token};
}

neap_call_args neap_timers_describe_next(neap_timers *timers)
{
    int64_t at_ms = neap_timers_next(timers);
    const timer *first = RB_MIN(timer_tree, &timers->by_time);
    return first && first->at_ms == at_ms
               ? describe(timers, (neap_bytes){first->key, first->key_size}, first->token)
               : describe(timers, neap_buffer_bytes(&timers->by_clock.key), 0);
}

neap_call_args neap_timers_describe_next_event(neap_timers *timers)
{
    return describe(timers, neap_buffer_bytes(&timers->by_event.key), 0);
}
