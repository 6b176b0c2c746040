/* The simulated job's code. */
#include "simulation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUTED_TOPICS 40

enum { OUTPUT_FIRINGS, OUTPUT_LETTERS, OUTPUT_RESULTS, OUTPUT_FIRST_REPARTITION };

typedef struct {
    neap_host base;
    const neap_job *job;
    int failing_init, inits;
    neap_task *running[SIM_PARTITIONS];
    int64_t last_offsets[SIM_PARTITIONS][SIM_SOURCES];
    enum { CALL_ENDED, CALL_SUCCEEDED, CALL_FAILED } last_call[SIM_PARTITIONS];
} sim_host;

typedef struct {
    char bytes[1 + sizeof(int64_t)];
} store_key;

static neap_bytes make_key(store_key *key, char kind, int64_t number)
{
    key->bytes[0] = kind;
    neap_int64_write(key->bytes + 1, number);
    return (neap_bytes){key->bytes, sizeof key->bytes};
}

/* The timers' store sorts before the job's two. */
static neap_store *store_of(neap_task *task, int store)
{
    return neap_task_store(task, store + 1);
}

int64_t sim_stored(neap_task *task, int store, char kind, int64_t number)
{
    neap_bytes value;
    neap_error error;
    sim_check(neap_store_get(store_of(task, store), make_key(&(store_key){0}, kind, number), &value, &error),
              "%s", error.message);
    return value.data ? neap_int64_read(value.data) : 0;
}

int64_t sim_key_count(neap_task *task, int store)
{
    neap_buffer last = {0};
    int64_t count = 0;
    for (;; count++) {
        neap_bytes key, value;
        neap_error error;
        sim_check(
            neap_store_seek(store_of(task, store), neap_buffer_bytes(&last), true, &key, &value, &error),
            "%s", error.message);
        if (!key.data)
            break;
        last.size = 0;
        neap_buffer_append(&last, key.data, key.size);
    }
    neap_buffer_free(&last);
    return count;
}

/* A `content` of 0 deletes. */
static void write_key(neap_task *task, int store, char kind, int64_t number, int64_t content)
{
    static char value[SIM_LARGE_VALUE_BYTES];
    neap_int64_write(value, content);
    neap_bytes bytes = {value, world.setup.cramped && store == STORE_COUNTS ? sizeof value : sizeof content};
    store_key storage;
    neap_bytes key = make_key(&storage, kind, number);
    neap_error error;
    sim_check(content ? neap_store_put(store_of(task, store), key, bytes, &error)
                      : neap_store_delete(store_of(task, store), key, &error),
              "%s", error.message);
}

static bool send_to(neap_task *task, int output, const char *topic, neap_bytes id, neap_error *error)
{
    neap_record record = {.key = id, .partition = NEAP_ANY_PARTITION, .timestamp_ms = NEAP_DEFAULT_TIMESTAMP};
    return neap_task_send(task, output, topic, &record, error);
}

/* Of routed sends, every third goes to the output's own topic, and the others to one of several. */
static void send_id(neap_task *task, int output, neap_bytes id)
{
    int64_t number = neap_int64_read(id.data);
    char topic[32];
    (void)snprintf(topic, sizeof topic, "%s-%d", output == OUTPUT_FIRINGS ? "firings" : "results",
                   (int)(number / 3 % ROUTED_TOPICS));
    neap_error error;
    sim_check(send_to(task, output, world.setup.routes && number % 3 ? topic : NULL, id, &error), "%s",
              error.message);
}

/* A poisoned message crosses too, which must leave no trace. */
static void cross(neap_task *task, neap_bytes id, sim_crossing crossing)
{
    if (!world.setup.repartitions)
        return;
    int32_t target = sim_crossing_target(neap_int64_read(id.data), crossing);
    static char value[SIM_LARGE_VALUE_BYTES];
    value[0] = (char)crossing;
    neap_buffer headers = {0};
    neap_pairs_append(&headers, neap_bytes_of("id"), id);
    neap_record record = {.key = id,
                          .value = {value, world.setup.bulky ? sizeof value : 1},
                          .headers = neap_buffer_bytes(&headers),
                          .partition = target < 0 ? 0 : target,
                          .timestamp_ms = neap_int64_read(id.data),
                          .timestamp_is_local = crossing == CROSSING_TIMER};
    neap_error error;
    bool sent =
        neap_task_send(task, OUTPUT_FIRST_REPARTITION + (crossing == CROSSING_SECOND), NULL, &record, &error);
    neap_buffer_free(&headers);
    sim_check(sent, "%s", error.message);
}

/* The message before this one, from the same partition, that crosses to the same task; 0 for none. */
static int64_t crossed_before(int64_t id)
{
    int64_t earlier = world.messages[id].previous;
    while (earlier && sim_crossing_target(earlier, CROSSING_FIRST) != sim_crossing_target(id, CROSSING_FIRST))
        earlier = world.messages[earlier].previous;
    return earlier;
}

static void receive(neap_task *task, int64_t id, const neap_record *record)
{
    sim_crossing crossing = (sim_crossing)record->value.data[0];
    char mark = SIM_CROSSING_MARK(crossing);
    assert_int_equal(neap_task_partition(task), sim_crossing_target(id, crossing));
    sim_check(!sim_stored(task, STORE_PROGRESS, mark, id), "crossing %d of message %" PRId64 " came twice",
              crossing, id);
    neap_bytes headers = record->headers, name, value;
    assert_true(neap_pairs_next(&headers, &name, &value) && neap_bytes_equal(value, record->key));
    assert_int_equal(record->timestamp_is_local, crossing == CROSSING_TIMER);
    assert_int_equal(record->timestamp_ms, id);
    write_key(task, STORE_PROGRESS, mark, id, 1);
    if (crossing != CROSSING_FIRST)
        return;
    int64_t earlier = crossed_before(id);
    sim_check(!earlier || sim_stored(task, STORE_PROGRESS, mark, earlier),
              "message %" PRId64 " overtook %" PRId64, id, earlier);
    cross(task, record->key, CROSSING_SECOND);
}

/* If the send seems to succeed, so does the call, and the runtime must see to it that it does not stand. */
static neap_outcome send_astray(neap_task *task, neap_bytes id, neap_raised *raised)
{
    *raised = (neap_raised){0};
    return send_to(task, OUTPUT_RESULTS, SIM_MISSING_TOPIC, id, &raised->error) ? NEAP_OK : NEAP_RAISED;
}

static neap_outcome raise_scripted(neap_raised *raised)
{
    *raised = (neap_raised){.error = {SIM_SCRIPTED}};
    return NEAP_RAISED;
}

/* Comes after the call's effects, which must then leave no trace. */
static neap_outcome follow_whim(const sim_host *host, const neap_call_args *call, neap_raised *raised)
{
    if (!sim_chance(world.whim_percent))
        return NEAP_OK;
    static const neap_request requests[] = {NEAP_REQUEST_COMMIT_TASK, NEAP_REQUEST_COMMIT_ALL,
                                            NEAP_REQUEST_FLUSH_PRODUCERS, NEAP_REQUEST_FLUSH_STATE};
    if (call->kind != NEAP_CALL_FLUSH && call->kind != NEAP_CALL_INIT)
        neap_task_request(call->task, requests[sim_random(NEAP_COUNT(requests))]);
    if (sim_chance(25)) {
        *raised = (neap_raised){.retry_ms = sim_random(300)};
        return NEAP_RETRY;
    }
    /* Under the other policies the message would be dropped, and the model could not know. */
    bool comes_again = host->job->on_error == NEAP_POLICY_FAIL || host->job->on_error == NEAP_POLICY_HOLD;
    return comes_again && sim_chance(8) ? raise_scripted(raised) : NEAP_OK;
}

static void change_state(neap_task *task, int64_t id, const neap_record *record)
{
    const sim_message *message = &world.messages[id];
    char kind = (char)('a' + message->input);
    int64_t previous = sim_stored(task, STORE_PROGRESS, 'i', message->input);
    int64_t count = sim_stored(task, STORE_COUNTS, kind, message->key);
    sim_check(previous == message->previous && count == message->count_before,
              "task %d, input %d, offset %" PRId64 ": the state has count %" PRId64 " after message %" PRId64
              ", and should have %" PRId64 " after %" PRId64,
              message->partition, message->input, record->offset, count, previous, message->count_before,
              message->previous);
    write_key(task, STORE_COUNTS, kind, message->key, message->count_after);
    write_key(task, STORE_PROGRESS, 'i', message->input, id);

    neap_error error;
    if (message->kind == MESSAGE_TIMER || message->kind == MESSAGE_POISON)
        sim_check(
            neap_task_schedule(task, record->key, world.clock.now_ms + id * 997 % SIM_TIMER_MS, 0, &error),
            "%s", error.message);
}

static neap_outcome process(sim_host *host, const neap_call_args *call, neap_raised *raised)
{
    int32_t partition = neap_task_partition(call->task);
    int64_t offsets[SIM_SOURCES];
    memcpy(offsets, host->last_offsets[partition], sizeof offsets);
    world.calls++;
    assert_ptr_equal(host->running[partition], call->task);
    assert_in_range(call->record_count, 1, host->job->batch_size);

    for (size_t i = 0; i < call->record_count; i++) {
        const neap_record *record = call->records[i];
        int64_t id = neap_int64_read(record->key.data);
        sim_check(world.messages[id].kind != MESSAGE_IGNORED, "message %" PRId64 " should not be read", id);
        sim_check(record->partition == partition && record->offset > offsets[record->source],
                  "task %d was given message %" PRId64 " out of order", partition, id);
        offsets[record->source] = record->offset;
        if (record->source >= SIM_INPUTS) {
            receive(call->task, id, record);
            continue;
        }
        if (!world.setup.stateless)
            change_state(call->task, id, record);
        cross(call->task, record->key, CROSSING_FIRST);
        send_id(call->task, OUTPUT_RESULTS, record->key);
        if (world.messages[id].kind == MESSAGE_POISON)
            return world.setup.routes ? send_astray(call->task, record->key, raised) : raise_scripted(raised);
    }
    neap_outcome outcome = follow_whim(host, call, raised);
    if (outcome == NEAP_OK)
        memcpy(host->last_offsets[partition], offsets, sizeof offsets);
    return outcome;
}

static neap_outcome fire_timer(const sim_host *host, const neap_call_args *call, neap_raised *raised)
{
    int64_t id = neap_int64_read(call->key.data);
    sim_check(world.messages[id].kind == MESSAGE_TIMER, "message %" PRId64 " raised, but its timer fired",
              id);
    sim_check(!sim_stored(call->task, STORE_PROGRESS, 't', id), "timer %" PRId64 " fired again", id);
    write_key(call->task, STORE_PROGRESS, 't', id, 1);
    send_id(call->task, OUTPUT_FIRINGS, call->key);
    cross(call->task, call->key, CROSSING_TIMER);
    return follow_whim(host, call, raised);
}

static neap_outcome init(sim_host *host, const neap_call_args *call, neap_raised *raised)
{
    if (!world.setup.stateless)
        sim_check(!sim_stored(call->task, STORE_PROGRESS, 'x', 0) || host->failing_init,
                  "the state has a write of a reload that failed");
    if (!host->failing_init)
        return follow_whim(host, call, raised);
    if (!world.setup.stateless)
        write_key(call->task, STORE_PROGRESS, 'x', 0, 1);
    return ++host->inits >= host->failing_init ? raise_scripted(raised) : NEAP_OK;
}

static neap_outcome run_code(neap_host *base, const neap_call_args *call, neap_raised *raised)
{
    sim_host *host = (sim_host *)base;
    int32_t partition = call->task ? neap_task_partition(call->task) : 0;
    switch (call->kind) {
    case NEAP_CALL_INIT:
        return init(host, call, raised);
    case NEAP_CALL_START:
        assert_null(host->running[partition]);
        host->running[partition] = call->task;
        for (int input = 0; input < SIM_SOURCES; input++)
            host->last_offsets[partition][input] = -1;
        return NEAP_OK;
    case NEAP_CALL_STOP:
        assert_ptr_equal(host->running[partition], call->task);
        host->running[partition] = NULL;
        return NEAP_OK;
    case NEAP_CALL_PROCESS:
    case NEAP_CALL_PUT:
        return process(host, call, raised);
    case NEAP_CALL_TIMER:
        return fire_timer(host, call, raised);
    case NEAP_CALL_UNLOAD:
        if (world.setup.marks_unloads) {
            write_key(call->task, STORE_PROGRESS, 'u', 0, 1);
            send_id(call->task, OUTPUT_FIRINGS, (neap_bytes){(char[8]){0}, 8});
        }
        return NEAP_OK;
    case NEAP_CALL_FLUSH:
        return follow_whim(host, call, raised);
    default:
        return NEAP_OK;
    }
}

/* Each of a task's calls must be ended once, before the next. */
static neap_outcome call_code(neap_host *base, const neap_call_args *call, neap_raised *raised)
{
    sim_host *host = (sim_host *)base;
    neap_outcome outcome = run_code(base, call, raised);
    if (call->task) {
        int32_t partition = neap_task_partition(call->task);
        assert_int_equal(host->last_call[partition], CALL_ENDED);
        host->last_call[partition] = outcome == NEAP_OK ? CALL_SUCCEEDED : CALL_FAILED;
    }
    return outcome;
}

static void attach(neap_host *host, neap_container *container, const neap_job *job)
{
    (void)container;
    ((sim_host *)host)->job = job;
}

static void end_call(neap_host *base, const neap_call_args *call, bool accepted)
{
    sim_host *host = (sim_host *)base;
    int32_t partition = neap_task_partition(call->task);
    assert_int_not_equal(host->last_call[partition], CALL_ENDED);
    assert_true(!accepted || host->last_call[partition] == CALL_SUCCEEDED);
    host->last_call[partition] = CALL_ENDED;
}

static void forget_callback(neap_host *host, neap_task *task, int64_t token)
{
    (void)host;
    (void)task;
    fail_msg("there is no callback %" PRId64 " to forget: all timers are durable", token);
}

static void forget_task(neap_host *base, neap_task *task)
{
    neap_task **running = &((sim_host *)base)->running[neap_task_partition(task)];
    assert_int_equal(((sim_host *)base)->last_call[neap_task_partition(task)], CALL_ENDED);
    if (*running == task)
        *running = NULL;
}

static neap_host *respawn(neap_host *host, neap_error *error)
{
    (void)error;
    return sim_host_create(((sim_host *)host)->failing_init);
}

static const char *code_hash(neap_host *host)
{
    return ((sim_host *)host)->failing_init ? "bad" : "good";
}

static size_t memory_bytes(neap_host *host)
{
    return sizeof *(sim_host *)host;
}

static void destroy(neap_host *host)
{
    for (int32_t partition = 0; partition < SIM_PARTITIONS; partition++)
        assert_null(sim_host_task(host, partition));
    free(host);
}

neap_host *sim_host_create(int failing_init)
{
    static const neap_host_methods methods = {attach,          call_code,    end_call,
                                              forget_callback, forget_task,  .respawn = respawn,
                                              code_hash,       memory_bytes, destroy};
    sim_host *host = neap_alloc(1, sizeof *host);
    host->base.methods = &methods;
    host->failing_init = failing_init;
    return &host->base;
}

neap_task *sim_host_task(neap_host *host, int32_t partition)
{
    return ((sim_host *)host)->running[partition];
}
