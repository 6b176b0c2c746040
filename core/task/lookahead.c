#include "lookahead.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

#include "chooser.h"
#include "hash.h"
#include "task.h"

#define SLOTS_PER_CALL 2 /* The others hold messages that wait for their keys. */
#define MEMORY_SHARE 4   /* Of lua.memory.limit.mb, for what the core holds of calls in progress. */
#define REMEMBERED_CALLS 1024

typedef struct neap_slot {
    neap_call *call;
    neap_event_time time; /* NEAP_NO_TIME if it is not known, and so cannot run ahead. */
    bool has_key, has_started;
    uint64_t key_hash;
    struct neap_slot *prev, *next;
    struct neap_slot *earlier, *later; /* With the same key. */
    UT_hash_handle hh;
} slot;

typedef struct neap_input_guess {
    bool knows_time; /* Of the record at `offset`. */
    int64_t offset;
    neap_event_time time;
} input_guess;

typedef struct {
    const neap_record *record; /* NULL for none. */
    neap_event_time time;
} candidate;

static slot *last_of_key(const neap_lookahead *ahead, const slot *of)
{
    slot *last = NULL;
    if (of->has_key)
        HASH_FIND(hh, ahead->by_key, &of->key_hash, sizeof of->key_hash, last);
    return last;
}

/* Either may be NULL. */
static void replace_last_of_key(neap_lookahead *ahead, slot *before, slot *after)
{
    if (before)
        HASH_DEL(ahead->by_key, before);
    if (after && after->has_key)
        HASH_ADD(hh, ahead->by_key, key_hash, sizeof after->key_hash, after);
}

static void unlink_slot(neap_lookahead *ahead, slot *gone)
{
    DL_DELETE(ahead->slots, gone);
    if (gone->earlier)
        gone->earlier->later = gone->later;
    if (gone->later)
        gone->later->earlier = gone->earlier;
    else if (gone->has_key)
        replace_last_of_key(ahead, gone, gone->earlier);
    gone->earlier = gone->later = NULL;
}

static void link_last(neap_lookahead *ahead, slot *added)
{
    DL_APPEND(ahead->slots, added);
    if ((added->earlier = last_of_key(ahead, added)))
        added->earlier->later = added;
    replace_last_of_key(ahead, added->earlier, added);
}

static void set_started(neap_lookahead *ahead, slot *of, bool has_started)
{
    ahead->started += (size_t)has_started - (size_t)of->has_started;
    of->has_started = has_started;
}

static void stop(neap_lookahead *ahead, slot *of)
{
    neap_run_discard(of->call);
    set_started(ahead, of, false);
}

/* For a message that was expected later, or not at all. */
static void link_first(neap_lookahead *ahead, slot *added)
{
    DL_PREPEND(ahead->slots, added);
    for (slot *same = last_of_key(ahead, added); same; same = same->earlier) {
        neap_run_discard(same->call);
        added->later = same;
    }
    if (added->later)
        added->later->earlier = added;
    else
        replace_last_of_key(ahead, NULL, added);
}

/* Moves the call's record out of its reader, so that the next can be read. */
static slot *create_slot(neap_call *call, int source, neap_event_time time)
{
    neap_task *task = call->args.task;
    neap_lookahead *ahead = &task->lookahead;
    const neap_stream *stream = &task->env->job->sources[source];
    const neap_record *record = neap_inputs_read_ahead(task, source);
    neap_call_keep(call, record);
    if (!ahead->inputs)
        ahead->inputs = neap_alloc((size_t)task->env->job->input_count, sizeof *ahead->inputs);

    neap_buffer room = {0};
    neap_bytes key = neap_table_keys_of_record(stream, stream->key, record, &room);
    slot *created = neap_alloc(1, sizeof *created);
    *created = (slot){call, time, .has_key = key.data, .key_hash = neap_hash(key, 0)};
    neap_buffer_free(&room);
    ahead->count++;
    return created;
}

static neap_call *create_call(neap_task *task, neap_call_conclusion *conclude)
{
    return neap_call_create(
        task->set, (neap_call_args){.kind = NEAP_CALL_PROCESS, .task = task, .record_count = 1}, conclude);
}

static void add_first(neap_call *call, int source)
{
    neap_lookahead *ahead = &call->args.task->lookahead;
    link_first(ahead, create_slot(call, source, (neap_event_time){NEAP_NO_TIME, false}));
    set_started(ahead, ahead->slots, true);
}

void neap_lookahead_adopt(neap_call *call)
{
    if (!call->is_kept)
        add_first(call, call->cause->source);
}

neap_call *neap_lookahead_take(neap_task *task, const neap_record *record, neap_call_conclusion *conclude)
{
    neap_lookahead *ahead = &task->lookahead;
    slot *found = task->inputs.each[record->source].ahead.count > 0 ? ahead->slots : NULL;
    while (found && found->call->cause != record)
        found = found->next;
    if (!found) {
        add_first(create_call(task, conclude), record->source);
    } else if (found != ahead->slots) {
        unlink_slot(ahead, found);
        link_first(ahead, found);
    }
    set_started(ahead, ahead->slots, true);
    return ahead->slots->call;
}

static void remove_first(neap_lookahead *ahead)
{
    slot *first = ahead->slots;
    neap_call_keep(first->call, NULL);
    set_started(ahead, first, false);
    unlink_slot(ahead, first);
    free(first);
    ahead->count--;
}

void neap_lookahead_remove(const neap_call *call)
{
    neap_lookahead *ahead = &call->args.task->lookahead;
    if (call->replies.waits >= ahead->most_waits || ++ahead->calls_since > REMEMBERED_CALLS) {
        ahead->most_waits = call->replies.waits;
        ahead->calls_since = 0;
    }
    remove_first(ahead);
    ahead->cut -= ahead->cut > 0;
    ahead->runs_alone = false;
}

neap_call *neap_lookahead_first(const neap_lookahead *ahead)
{
    return ahead->slots ? ahead->slots->call : NULL;
}

static bool key_is_busy(const slot *of)
{
    for (const slot *same = of->later; same; same = same->later)
        if (neap_replies_are_in_flight(&same->call->replies))
            return true;
    return false;
}

bool neap_lookahead_is_in_the_way(const neap_task *task)
{
    const neap_lookahead *ahead = &task->lookahead;
    int64_t room = task->env->job->max_concurrency;
    for (const slot *each = (int64_t)ahead->started > room ? ahead->slots->next : NULL; each;
         each = each->next)
        room -= neap_replies_are_in_flight(&each->call->replies);
    return room <= 0 || key_is_busy(ahead->slots);
}

bool neap_lookahead_awaits_reply(const neap_lookahead *ahead)
{
    for (const slot *each = ahead->slots; each; each = each->next)
        if (neap_run_awaits_reply(each->call))
            return true;
    return false;
}

static neap_event_time guess_time(neap_task *task, const neap_record *record)
{
    input_guess *guess = &task->lookahead.inputs[record->source];
    if (!task->env->job->sources[record->source].is_timed)
        return neap_time_of_timestamp(record);
    if (!guess->knows_time || guess->offset != record->offset) {
        *guess = (input_guess){true, record->offset, {NEAP_NO_TIME, false}};
        neap_call *failed = neap_call_find_time(task->set, task, record, &guess->time);
        if (!failed && guess->time.ms == NEAP_NO_TIME)
            guess->time = neap_time_of_timestamp(record);
        neap_call_free(failed);
    }
    return guess->time;
}

/* A tombstone has no time in its value, and so takes the place of the record before it. */
static bool follows_at_once(const neap_task *task, const neap_record *record)
{
    return !record->value.data && task->env->job->sources[record->source].is_timed;
}

/* Of two inputs' records. */
static bool is_expected_before(const neap_task *task, candidate a, candidate b)
{
    int rank = neap_chooser_compare_ranks(task, a.record->source, b.record->source);
    if (rank != 0)
        return rank > 0;
    if (follows_at_once(task, a.record) || follows_at_once(task, b.record))
        return !follows_at_once(task, b.record);
    bool by_offset = (a.time.made_up || b.time.made_up) && task->env->system->replayable;
    int64_t first = by_offset ? a.record->offset : a.time.ms,
            second = by_offset ? b.record->offset : b.time.ms;
    return first < second || (first == second && a.record->source < b.record->source);
}

/* Of the records that have no slots, the one that the chooser is likely to pick first, if it is here yet. */
static candidate guess_next(neap_task *task)
{
    const neap_job *job = task->env->job;
    candidate best = {0}, next;
    int awaited = -1;
    for (int source = 0; source < job->input_count; source++) {
        const neap_input *input = &task->inputs.each[source];
        if (!input->reader || input->ended)
            continue;
        neap_read read = neap_inputs_peek_ahead(task, source, &next.record);
        bool is_coming = input->bootstrapping ||
                         (read == NEAP_READ_BEHIND && job->sources[source].role != NEAP_STREAM_REPARTITION);
        if (read == NEAP_READ_RECORD) {
            next.time = guess_time(task, next.record);
            best = !best.record || is_expected_before(task, next, best) ? next : best;
        } else if (is_coming && (awaited < 0 || neap_chooser_compare_ranks(task, source, awaited) > 0)) {
            awaited = source;
        }
    }
    if (best.record && awaited >= 0 && neap_chooser_compare_ranks(task, best.record->source, awaited) <= 0)
        best.record = NULL;
    return best;
}

static slot *append(neap_task *task, candidate next)
{
    if (!next.record)
        return NULL;
    neap_call *call = create_call(task, task->lookahead.slots->call->conclude);
    slot *added = create_slot(call, next.record->source, next.time);
    link_last(&task->lookahead, added);
    return added;
}

/* A record that has come late, as on a more urgent input, goes before others and takes the room of one whose
 * requests have landed. Or such records would run one by one, for as long as they kept coming. */
static bool insert_latecomer(neap_task *task, size_t limit, size_t inserted)
{
    neap_lookahead *ahead = &task->lookahead;
    candidate next = guess_next(task);
    slot *passed = NULL, *displaced = NULL;
    size_t place = ahead->count;
    for (slot *each = ahead->slots->prev;
         next.record && each != ahead->slots && each->call->cause->source != next.record->source &&
         is_expected_before(task, next, (candidate){each->call->cause, each->time});
         each = each->prev, place--) {
        passed = each;
        if (!displaced && each->has_started && !neap_replies_are_in_flight(&each->call->replies))
            displaced = each;
    }
    bool has_room = ahead->started + inserted < limit;
    if (!passed || place >= limit || !(has_room || displaced))
        return false;
    if (!has_room)
        stop(ahead, displaced);
    const slot *added = append(task, next);
    for (slot *after; passed != added; passed = after) {
        after = passed->next;
        if (passed->has_key && added->has_key && passed->key_hash == added->key_hash)
            neap_run_discard(passed->call);
        unlink_slot(ahead, passed);
        link_last(ahead, passed);
    }
    return true;
}

static bool runs_alone(const neap_task *task)
{
    return task->lookahead.runs_alone;
}

/* A call would go by rows that are about to change. */
static bool has_table_behind(const neap_task *task)
{
    for (int table = 0; table < task->env->job->table_count; table++) {
        const neap_table_copy *copy = neap_task_table_copy(task, table);
        if (copy && (copy->is_behind || copy->phase != NEAP_COPY_FOLLOWING))
            return true;
    }
    return false;
}

/* What follows a call's last wait is best left for its turn, when it cannot conflict. */
static bool is_worth_resuming(const neap_task *task, const neap_call *call)
{
    return task->env->job->store_count == 0 || call->replies.waits < task->lookahead.most_waits;
}

static void run(neap_task *task, slot *of)
{
    set_started(&task->lookahead, of, true);
    neap_run_ahead(of->call, of->time);
    neap_env_note_call(task->env);
    if (neap_task_has_fault(task))
        neap_env_interrupt(task->env);
}

static bool has_its_key(const slot *of)
{
    return (!of->earlier || neap_run_is_sure_to_stand(&of->earlier->call->run)) && !key_is_busy(of);
}

static void advance_slot(neap_task *task, slot *of, bool may_start)
{
    neap_call *call = of->call;
    if (!neap_run_poll(call, false))
        return;
    if (call->run.state == NEAP_RUN_SUSPENDED
            ? is_worth_resuming(task, call)
            : (may_start || of->has_started) && of->time.ms != NEAP_NO_TIME && has_its_key(of))
        run(task, of);
}

void neap_lookahead_advance(neap_task *task)
{
    neap_lookahead *ahead = &task->lookahead;
    const neap_job *job = task->env->job;
    size_t limit = (size_t)job->max_concurrency - MIN(ahead->cut, (size_t)job->max_concurrency - 1);
    if (!ahead->slots || limit == 1 || neap_tasks_any(task->set, runs_alone) || has_table_behind(task))
        return;
    if (ahead->slots->call->replies.waits > ahead->most_waits)
        ahead->most_waits = ahead->slots->call->replies.waits;

    for (size_t inserted = 0;
         job->input_count > 1 && !neap_task_drains(task) && insert_latecomer(task, limit, inserted);)
        inserted++;
    if (ahead->started > (size_t)job->max_concurrency) /* The first was not expected. */
        return;

    size_t budget = (size_t)job->lua_memory_mb * NEAP_MIB / MEMORY_SHARE / task->set->count;
    size_t bytes = 0, started_before = 0;
    for (slot *each = ahead->slots; each && !task->env->interrupted;) {
        /* A drain starts only what stands before a call that is in progress. */
        bool has_room = bytes < budget && (!neap_task_drains(task) || started_before < ahead->started);
        if (each != ahead->slots)
            advance_slot(task, each, has_room && ahead->started < limit);
        started_before += each->has_started;
        bytes += neap_record_size(each->call->cause) + neap_run_bytes(each->call);
        bool may_add = bytes < budget && !neap_task_drains(task) && ahead->started < limit &&
                       ahead->count < SLOTS_PER_CALL * limit;
        each = each->next || !may_add ? each->next : append(task, guess_next(task));
    }
}

static bool shed_runs(neap_task *task)
{
    neap_lookahead *ahead = &task->lookahead;
    size_t started = ahead->started, most = (size_t)task->env->job->max_concurrency;
    for (slot *each = ahead->slots; each; each = each->next)
        if (each->call->run.is_ahead)
            stop(ahead, each);
    if (ahead->started < started)
        ahead->cut = most - MIN(started / 2, most);
    return ahead->started < started;
}

bool neap_lookahead_make_room(neap_call *call)
{
    bool has_shed = false;
    if (call->outcome == NEAP_RAISED && call->raised.out_of_memory)
        NEAP_EACH_TASK (call->set, task)
            has_shed |= shed_runs(task);
    if (call->is_kept)
        call->args.task->lookahead.runs_alone = has_shed;
    if (has_shed) {
        neap_run_discard(call);
        neap_env_interrupt(call->set->env);
    }
    return has_shed;
}

void neap_lookahead_discard_runs(neap_task *task)
{
    neap_lookahead *ahead = &task->lookahead;
    for (slot *each = ahead->slots; each; each = each->next) {
        stop(ahead, each);
        if (task->hold.error)
            neap_replies_clear(&each->call->replies);
        neap_replies_keep_answered(&each->call->replies);
    }
    for (int source = 0; ahead->inputs && source < task->env->job->input_count; source++)
        ahead->inputs[source].knows_time = false;
}

void neap_lookahead_clear(neap_task *task)
{
    neap_lookahead *ahead = &task->lookahead;
    for (neap_call *call; (call = neap_lookahead_first(ahead));) {
        neap_run_discard(call);
        remove_first(ahead);
        neap_call_free(call);
    }
    free(ahead->inputs);
    *ahead = (neap_lookahead){0};
}
