/* What the job must do with its input, worked out with no runtime. */
#include "simulation.h"

#include <inttypes.h>

void sim_feed(sim_kind kind, int input, int32_t partition, int key)
{
    sim_check(world.message_count < SIM_MESSAGES, "too many messages");
    int64_t id = ++world.message_count;
    sim_partition *model = &world.model[input][partition];
    sim_message *message = &world.messages[id];
    *message = (sim_message){.kind = kind,
                             .input = input,
                             .key = key,
                             .partition = partition,
                             .count_before = model->counts[key],
                             .count_after = kind == MESSAGE_DELETE ? 0 : model->counts[key] + 1,
                             .previous = model->last};
    if (kind != MESSAGE_POISON && kind != MESSAGE_IGNORED) {
        model->counts[key] = message->count_after;
        model->last = id;
    }

    /* Logs have holes, where a transaction's marker or a compacted record was. */
    int64_t offset = model->end + (id % 7 == 0);
    char name[sizeof id];
    neap_int64_write(name, id);
    neap_record record = {.key = {name, sizeof name}, .partition = partition, .offset = offset};
    neap_cluster_append(world.cluster, sim_input_topics[input], &record);
    model->end = offset + 1;
}

int32_t sim_crossing_target(int64_t id, sim_crossing crossing)
{
    sim_kind kind = world.messages[id].kind;
    bool crosses = crossing == CROSSING_TIMER ? kind == MESSAGE_TIMER : kind < MESSAGE_POISON;
    return world.setup.repartitions && crosses ? (int32_t)(id / (crossing + 1) % world.setup.partitions) : -1;
}

static void count_output(void *argument, const char *topic, const neap_record *record)
{
    (void)argument;
    int64_t id = neap_int64_read(record->key.data);
    sim_message *message = &world.messages[id];
    bool poison = message->kind == MESSAGE_POISON;
    int *seen = &message->results;
    if (strcmp(topic, "letters") == 0) {
        seen = &message->letters;
        sim_check(poison, "message %" PRId64 " became a dead letter", id);
    } else {
        sim_check(!poison, "message %" PRId64 " raised, but its %s were sent", id, topic);
    }
    if (strncmp(topic, "firings", strlen("firings")) == 0)
        seen = &message->firings;
    ++*seen;
    sim_check(*seen == 1 || !world.setup.exactly_once, "message %" PRId64 " is in '%s' twice", id, topic);
}

void sim_collect_output(void)
{
    neap_cluster_take(world.cluster, "results", count_output, NULL);
    neap_cluster_take(world.cluster, "firings", count_output, NULL);
    neap_cluster_take(world.cluster, "letters", count_output, NULL);
}

void sim_check_output(void)
{
    bool lettering = strcmp(world.setup.policy, "dead_letter") == 0;
    sim_collect_output();
    for (int64_t id = 1; id <= world.message_count; id++) {
        const sim_message *message = &world.messages[id];
        const char *lost = NULL;
        if (message->kind == MESSAGE_POISON)
            lost = lettering && !message->letters ? "dead letter" : NULL;
        else if (message->kind != MESSAGE_IGNORED && !message->results)
            lost = "result";
        else if (message->kind == MESSAGE_TIMER && !message->firings)
            lost = "timer's output";
        sim_check(!lost, "the %s of message %" PRId64 " (task %d) is missing", lost, id, message->partition);
    }
}

void sim_check_checkpoints(void)
{
    for (int input = 0; input < SIM_INPUTS; input++)
        for (int32_t task = 0; task < world.setup.partitions; task++) {
            int64_t end = world.model[input][task].end;
            int64_t checkpoint = neap_cluster_checkpoint(world.cluster, sim_input_topics[input], task);
            sim_check(checkpoint == end || (end == 0 && checkpoint == NEAP_NO_OFFSET),
                      "task %d, input %d: the checkpoint is %" PRId64 ", not %" PRId64, task, input,
                      checkpoint, end);
        }
}

static neap_task *find_task(int32_t partition)
{
    neap_task *found = NULL;
    for (const sim_member *member = world.members; member < world.members + SIM_MEMBERS; member++) {
        if (!member->container)
            continue;
        const char *failure = neap_container_failure(member->container);
        sim_check(!failure, "the job failed: %s", failure);
        neap_task *task = sim_host_task(neap_container_host(member->container), partition);
        sim_check(!task || !found, "task %d runs in two containers", partition);
        found = task ? task : found;
    }
    sim_check(found, "task %d is not running", partition);
    return found;
}

/* Returns how many marks the task has. That none is made twice is checked as each is made. */
static int64_t check_crossings(neap_task *task, int32_t partition)
{
    int64_t marks = 0;
    for (int64_t id = 1; id <= world.message_count; id++)
        for (sim_crossing crossing = 0; crossing < SIM_CROSSINGS; crossing++) {
            if (sim_crossing_target(id, crossing) != partition)
                continue;
            sim_check(sim_stored(task, STORE_PROGRESS, SIM_CROSSING_MARK(crossing), id),
                      "crossing %d of message %" PRId64 " never arrived", crossing, id);
            marks++;
        }
    return marks;
}

static void check_task(neap_task *task, int32_t partition)
{
    int64_t count_keys = 0, progress_keys = check_crossings(task, partition);
    for (int input = 0; input < SIM_INPUTS; input++) {
        const sim_partition *model = &world.model[input][partition];
        for (int key = 0; key < SIM_KEYS; key++) {
            assert_int_equal(sim_stored(task, STORE_COUNTS, (char)('a' + input), key), model->counts[key]);
            count_keys += model->counts[key] > 0;
        }
        assert_int_equal(sim_stored(task, STORE_PROGRESS, 'i', input), model->last);
        progress_keys += model->last > 0;
    }
    for (int64_t id = 1; id <= world.message_count; id++)
        if (world.messages[id].kind == MESSAGE_TIMER && world.messages[id].partition == partition) {
            sim_check(sim_stored(task, STORE_PROGRESS, 't', id) == 1, "timer %" PRId64 " left no mark", id);
            progress_keys++;
        }
    assert_int_equal(sim_key_count(task, STORE_COUNTS), count_keys);
    assert_int_equal(sim_key_count(task, STORE_PROGRESS), progress_keys);
}

void sim_check_state(void)
{
    for (int32_t partition = 0; partition < world.setup.partitions; partition++) {
        neap_task *task = find_task(partition);
        if (!world.setup.stateless)
            check_task(task, partition);
    }
}

void sim_check_ending(void)
{
    /* Long enough for a restart's pause, and then for the timers that are set after it. */
    sim_run_for(10 * SIM_TIMER_MS);
    sim_check_state();
    sim_check_output();
    for (sim_member *member = world.members; member < world.members + SIM_MEMBERS; member++)
        if (member->container)
            sim_stop(member);
    sim_check_checkpoints();

    sim_wipe_folder(0);
    sim_start(&world.members[0], 0);
    sim_run_for(2 * SIM_TIMER_MS);
    sim_check_state();
    sim_stop(&world.members[0]);
}
