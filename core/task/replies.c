#include "replies.h"

#include <assert.h>

#include "task.h"

/* A call may page through more than fits in memory. Past this it forgets replies as it goes. */
#define MOST_USED_BYTES (16 * NEAP_MIB)

static neap_future **records_of(const neap_replies *replies)
{
    return (neap_future **)(void *)replies->records.data;
}

static size_t count_of(const neap_replies *replies)
{
    return replies->records.size / sizeof(neap_future *);
}

static void forget(neap_replies *replies, size_t from, size_t count)
{
    if (count == 0)
        return;
    neap_future **records = records_of(replies);
    for (size_t i = from; i < from + count; i++)
        neap_future_release(records[i]);
    memmove((void *)(records + from), (void *)(records + from + count),
            (count_of(replies) - from - count) * sizeof *records);
    replies->records.size -= count * sizeof *records;
}

void neap_replies_rewind(neap_replies *replies)
{
    replies->used = replies->used_bytes = replies->waits = 0;
    replies->awaited = NULL;
    neap_repeats_rewind(&replies->ids);
    neap_repeats_rewind(&replies->times);
}

void neap_replies_forget(neap_replies *replies)
{
    forget(replies, 0, count_of(replies));
    neap_buffer_free(&replies->records);
    neap_repeats_free(&replies->ids);
    neap_repeats_free(&replies->times);
    replies->are_from_before_retry = false;
    neap_replies_rewind(replies);
}

void neap_replies_end_retry(neap_replies *replies)
{
    neap_service_release(replies->retry.service);
    memset(&replies->retry, 0, sizeof replies->retry);
}

void neap_replies_clear(neap_replies *replies)
{
    neap_replies_forget(replies);
    neap_replies_end_retry(replies);
}

void neap_replies_keep_answered(neap_replies *replies)
{
    for (size_t i = count_of(replies); i-- > 0;)
        if (records_of(replies)[i]->state != NEAP_FUTURE_DONE || replies->retry.is_owed)
            forget(replies, i, 1);
    neap_replies_end_retry(replies);
}

size_t neap_replies_bytes(const neap_replies *replies)
{
    size_t bytes = replies->used_bytes;
    for (size_t i = replies->used; i < count_of(replies); i++)
        bytes += records_of(replies)[i]->bytes;
    return bytes;
}

bool neap_replies_are_in_flight(const neap_replies *replies)
{
    for (size_t i = replies->used; i < count_of(replies); i++)
        if (records_of(replies)[i]->service && records_of(replies)[i]->state == NEAP_FUTURE_PENDING)
            return true;
    return false;
}

bool neap_replies_are_left_over(const neap_replies *replies)
{
    return count_of(replies) > replies->used + (replies->awaited != NULL);
}

/* Moves a record to where the next to be used goes. */
static neap_future *bring_forward(neap_replies *replies, size_t index)
{
    neap_future **records = records_of(replies), *future = records[index];
    assert(future);
    memmove((void *)(records + replies->used + 1), (void *)(records + replies->used),
            (index - replies->used) * sizeof *records);
    return records[replies->used] = future;
}

static neap_future *recall(neap_replies *replies, neap_digest digest)
{
    if (replies->used_bytes > MOST_USED_BYTES) {
        forget(replies, 0, replies->used);
        replies->used = replies->used_bytes = 0;
    }
    for (size_t i = replies->used; i < count_of(replies); i++)
        if (memcmp(&records_of(replies)[i]->digest, &digest, sizeof digest) == 0)
            return bring_forward(replies, i);
    return NULL;
}

static bool is_change(const neap_future *future)
{
    return future->service && !future->is_read;
}

/* An earlier run sent that service another change, so what it read there afterwards does not show this one.
 */
static void forget_reads_after_change(neap_replies *replies, const neap_service *service)
{
    bool has_changed = false;
    for (size_t i = replies->used; i < count_of(replies);) {
        const neap_future *earlier = records_of(replies)[i];
        has_changed |= earlier->service == service && is_change(earlier);
        if (has_changed && earlier->service == service && earlier->is_read)
            forget(replies, i, 1);
        else
            i++;
    }
}

static neap_future *record(neap_replies *replies, neap_future *future)
{
    if (is_change(future))
        forget_reads_after_change(replies, future->service);
    neap_buffer_append(&replies->records, (void *)&future, sizeof(neap_future *));
    return bring_forward(replies, count_of(replies) - 1);
}

/* Whether it is over. */
static bool await(neap_replies *replies, neap_future *future)
{
    replies->waits += future != replies->awaited;
    neap_repeats_note_wait(&replies->ids);
    neap_repeats_note_wait(&replies->times);
    bool is_over = neap_future_poll(future) == NEAP_FUTURE_DONE;
    replies->awaited = is_over ? NULL : future;
    if (!is_over)
        return false;
    neap_future_note_used(future);
    neap_repeats_note_answer(&replies->times);
    replies->used++;
    replies->used_bytes += future->bytes;
    return true;
}

/* A reload cannot wait to learn whether its code starts; see neap_run_suspend. */
static bool may_begin_wait(const neap_task *task)
{
    return !task->stores.provisional;
}

const neap_http_reply *neap_task_fetch(neap_task *task, const neap_fetch *fetch)
{
    if (!may_begin_wait(task))
        return NULL;
    neap_call *call = task->calls.running;
    neap_digest digest = neap_fetch_digest(fetch);
    neap_future *future = recall(&call->replies, digest);
    if (!future)
        future = record(&call->replies,
                        neap_future_fetch(&task->set->futures, fetch, digest, !call->run.is_ahead));
    if (!await(&call->replies, future))
        return NULL;
    if (future->service == call->replies.retry.service && future->began_ms >= call->replies.retry.at_ms)
        call->replies.retry.attempts = 0; /* A batch may meet many failures, and get past each. */
    return &future->reply;
}

bool neap_task_sleep(neap_task *task, int64_t duration_ms)
{
    if (duration_ms <= 0 || !may_begin_wait(task))
        return duration_ms <= 0;
    neap_replies *replies = &task->calls.running->replies;
    neap_future *future = recall(replies, neap_sleep_digest(duration_ms));
    return await(replies,
                 future ? future : record(replies, neap_future_sleep(&task->set->futures, duration_ms)));
}

void neap_task_repeat_value(neap_task *task, void *value, size_t size, bool is_time)
{
    neap_call *call = task->calls.running;
    if (call)
        neap_repeats_draw(is_time ? &call->replies.times : &call->replies.ids, value, size);
}

int64_t neap_replies_back_off(neap_replies *replies, neap_services *services)
{
    const neap_future *failed = replies->awaited;
    int64_t now_ms = services->env->now_ms, delay_ms = 0;
    if (replies->retry.attempts == 0)
        replies->retry.since_ms = failed->began_ms;
    replies->retry.attempts++;
    if (failed->state == NEAP_FUTURE_FAILED)
        delay_ms = neap_time_later(neap_services_backoff_ms(services, replies->retry.attempts),
                                   failed->due_ms - now_ms);
    neap_service *before = replies->retry.service;
    replies->retry.service = neap_service_hold(services, neap_service_host(failed->service));
    neap_service_release(before);
    replies->retry.at_ms = now_ms + delay_ms;
    replies->retry.is_owed = true;
    forget(replies, replies->used, 1);
    neap_repeats_keep_answered(&replies->times);
    replies->are_from_before_retry = count_of(replies) > 0;
    replies->awaited = NULL;
    return delay_ms;
}

void neap_replies_delay(neap_replies *replies, int64_t at_ms)
{
    neap_replies_end_retry(replies);
    replies->retry.is_owed = true;
    replies->retry.at_ms = at_ms;
}

bool neap_replies_allow_run(const neap_replies *replies, neap_env *env, bool in_turn)
{
    const neap_service *service = replies->retry.service;
    return !replies->retry.is_owed ||
           (neap_is_due(env, replies->retry.at_ms) &&
            (!service || (in_turn ? neap_service_admits(service, true) : neap_service_has_room(service))));
}

bool neap_replies_drop_if_expired(neap_replies *replies)
{
    int status = replies->awaited ? replies->awaited->reply.status : 0;
    if (!replies->are_from_before_retry || (status != 401 && status != 403))
        return false;
    forget(replies, 0, count_of(replies));
    neap_repeats_free(&replies->times);
    replies->are_from_before_retry = false;
    return true;
}

void neap_replies_begin_run(neap_replies *replies)
{
    replies->retry.is_owed = false;
}
