#include "table_miss.h"

#include "neap/table.h"
#include "task.h"

#define GLOBAL_REMEDY "Declare the table with global = true, or "

typedef struct {
    neap_task *task;
    const neap_table_copy *copy;
    const neap_record *cause;     /* NULL for a timer or a pane. */
    neap_bytes stored, canonical; /* `stored` is nil if the key is the cause's, and has a schema. */
    int32_t count;                /* Of the table's partitions. */
    neap_key_evidence seen;
} miss;

#define EACH_OTHER_COPY(self, other)                                                                         \
    NEAP_EACH_TASK ((self)->task->set, sibling)                                                              \
        for (const neap_table_copy *other = sibling->tables.copies[(self)->copy->table];                     \
             other && other != (self)->copy; other = NULL)

/* False if the partitions have the same records, as when each task reads all of one file. */
static bool gather_evidence(miss *self)
{
    EACH_OTHER_COPY(self, other)
    {
        if (other->evidence.first_hash && other->evidence.first_hash == self->seen.first_hash)
            return false;
        neap_key_evidence_merge(&self->seen, &other->evidence);
    }
    return true;
}

/* A copy that fails here is left to its own task. */
static bool is_in_another_partition(const miss *self)
{
    EACH_OTHER_COPY(self, other)
    {
        neap_version newest;
        neap_error error;
        if (self->stored.data && other->phase == NEAP_COPY_FOLLOWING &&
            neap_rows_get(&other->rows, self->stored, &newest, &error) && newest.value.data)
            return true;
    }
    return false;
}

static unsigned explain(const miss *self, neap_bytes key, unsigned candidates)
{
    return neap_placement_explain(key, self->task->partition, self->count, candidates);
}

/* Debezium's schema wrapper names the message's topic, so no other topic has such a key. */
static bool is_wrapped(const miss *self)
{
    neap_buffer room = {0};
    bool wrapped = self->task->env->job->sources[self->cause->source].value.unwraps &&
                   neap_debezium_key(self->cause->key, false, &room).size != self->cause->key.size;
    neap_buffer_free(&room);
    return wrapped;
}

/* Whether the partitioner that placed the rows would put this key in the task's partition. */
static bool belongs_here(const miss *self, bool is_own_key)
{
    if (self->seen.as_values)
        return explain(self, self->canonical, self->seen.as_values);
    if (!is_own_key || !self->cause)
        return false;
    bool has_spellings = self->copy->source->value.unwraps ||
                         (self->canonical.size > 0 && strchr("{[", self->canonical.data[0]));
    bool spelt_apart = self->seen.respelt == self->seen.keys && has_spellings &&
                       (neap_bytes_equal(self->cause->key, self->canonical) || is_wrapped(self));
    return !spelt_apart && explain(self, self->cause->key, self->seen.written);
}

static const char *source_id(const miss *self)
{
    return self->task->env->job->sources[self->cause->source].id;
}

/* `lookers` are the partitioners that explain the key where the task has it. */
static bool refuse(const miss *self, const char *looker, unsigned lookers, neap_error *error)
{
    unsigned placers = self->seen.as_values ? self->seen.as_values : self->seen.written;
    if ((placers & lookers) && self->copy->source->value.unwraps && self->seen.respelt > 0)
        return neap_fail(error,
                         "Debezium has partitioned its rows by keys that are spelt differently from those of "
                         "%s. " GLOBAL_REMEDY "read it as an input, with partition_by and to_table",
                         looker);
    if (placers & lookers)
        return neap_fail(error,
                         "its keys are spelt differently from those of %s, so %s put equal keys in different "
                         "partitions. " GLOBAL_REMEDY "write both with one spelling: Neap's has no spaces, "
                         "and its names in order",
                         looker, neap_placement_name(placers));
    return neap_fail(
        error,
        "its rows were partitioned by %s, and %s seemingly by %s, so this key's row would be in another "
        "task's partition. " GLOBAL_REMEDY "write %s topic anew with the same partitioner, "
        "as by kcat -X partitioner=%s%s",
        neap_placement_name(placers), looker, neap_placement_name(lookers), lookers ? "its" : "the input's",
        neap_placement_setting(lookers ? lookers : placers),
        self->seen.respelt > 0 ? ", and with keys spelt as Neap spells them" : "");
}

/* partition_by is known to use murmur2, so a few rows are enough. Strays are a minority in a topic that was
 * put right by writing its rows again. */
static bool check_repartitioned(const miss *self, neap_error *error)
{
    const neap_key_evidence *seen = &self->seen;
    if (seen->strays == 0 ||
        (neap_placement_is_certain(seen->keys, self->count) && belongs_here(self, false)))
        return true;
    bool all_by_another = seen->as_values || seen->written;
    return !(all_by_another || seen->strays * 2 > seen->keys || is_in_another_partition(self)) ||
           refuse(self, "the messages after partition_by", NEAP_PLACED_BY_MURMUR2, error);
}

static bool refuse_other_key(neap_error *error)
{
    return neap_fail(error, "this key's row is in another task's partition, since it is not the key by "
                            "which the message was partitioned. " GLOBAL_REMEDY
                            "repartition the messages by it, as with partition_by");
}

static bool check_placement(const miss *self, bool is_own_key, neap_error *error)
{
    const neap_key_evidence *seen = &self->seen;
    if (!(seen->as_values | seen->written) || !neap_placement_is_certain(seen->keys, self->count))
        return true;
    bool here = belongs_here(self, is_own_key);
    if (here && seen->as_values)
        return true;
    bool must_be_elsewhere = is_own_key && !here && (self->cause || seen->as_values);
    if (!must_be_elsewhere && !is_in_another_partition(self))
        return true;
    if (!is_own_key)
        return refuse_other_key(error);
    neap_error looker;
    neap_error_set(&looker, self->cause ? "the messages of '%s'" : "the messages%s",
                   self->cause ? source_id(self) : "");
    return refuse(self, looker.message,
                  explain(self, self->cause ? self->cause->key : self->canonical, NEAP_PLACED_BY_ANY), error);
}

static bool is_framed_alike(const miss *self)
{
    const neap_stream *source = &self->task->env->job->sources[self->cause->source];
    return self->seen.frame == neap_table_keys_frame(source, self->cause);
}

static bool refuse_frames(const char *source, neap_error *error)
{
    return neap_fail(
        error,
        "its keys were written with another schema or serde than those of '%s', so equal keys are in "
        "different partitions. " GLOBAL_REMEDY "read it as an input, with partition_by and to_table",
        source);
}

/* Where a key has a schema, equal keys have equal bytes only if they have the same id too. */
static bool check_own_frame(miss *self, neap_error *error)
{
    self->canonical = self->cause->key;
    if (is_framed_alike(self))
        return check_placement(self, true, error);
    return self->seen.keys == 0 || refuse_frames(source_id(self), error);
}

/* By its last key, if the task has had one. */
static bool may_be_framed_alike(const miss *self, int source)
{
    const neap_stream *input = &self->task->env->job->sources[source];
    const neap_known_ids *ids = &self->task->inputs.each[source].known_ids;
    if (!input->key.schema || strcmp(input->key.name, self->copy->source->key.name) != 0)
        return false;
    return !ids->are_set || !ids->has_key ||
           neap_table_keys_frame(input, &(neap_record){.key = {ids->key, sizeof ids->key}}) ==
               self->seen.frame;
}

/* For a table whose keys have a schema, and a key that may be no message's. A pane has that of an input. */
static bool check_decoded_key(const miss *self, neap_error *error)
{
    const neap_job *job = self->task->env->job;
    bool may_meet = self->cause || !job->streams_module || self->seen.keys == 0;
    for (int source = 0; source < job->input_count && !may_meet; source++)
        may_meet = may_be_framed_alike(self, source);
    if (!may_meet)
        return refuse_frames(job->sources[0].id, error);
    return !is_in_another_partition(self) || refuse_other_key(error);
}

static bool is_key_of_message(const miss *self)
{
    if (!self->cause) /* A graph looks up the key of its pane. */
        return self->task->env->job->streams_module != NULL;
    neap_buffer room = {0};
    neap_bytes key = neap_table_keys_of_record(&self->task->env->job->sources[self->cause->source],
                                               self->copy->source->key, self->cause, &room);
    bool same = key.data && neap_bytes_equal(key, self->canonical);
    neap_buffer_free(&room);
    return same;
}

/* The message of a batch that has the key, or NULL. */
static const neap_record *find_in_batch(const miss *self)
{
    const neap_call *call = self->task->calls.running;
    for (size_t i = 0; call && call->args.kind == NEAP_CALL_PUT && i < call->args.record_count; i++)
        if (call->args.records[i]->key.data && neap_bytes_equal(call->args.records[i]->key, self->canonical))
            return call->args.records[i];
    return NULL;
}

static miss begin_miss(neap_task *task, const neap_table_copy *copy, const neap_record *cause)
{
    const neap_env *env = task->env;
    return (miss){.task = task,
                  .copy = copy,
                  .cause = cause,
                  .count = env->partition_counts[env->job->tables[copy->table].source],
                  .seen = copy->evidence};
}

static bool check(miss *self, neap_error *error)
{
    const neap_task *task = self->task;
    const neap_env *env = task->env;
    int32_t input_count = self->cause ? env->partition_counts[self->cause->source] : self->count;
    if (self->count == 0 || (self->count == 1 && (input_count == 1 || task->partition == 0)) ||
        (!self->cause && neap_task_time(task).made_up))
        return true;
    /* The usual miss needs no look at the other tasks. */
    if (input_count == self->count && self->canonical.data &&
        neap_placement_is_certain(self->seen.keys, self->count) &&
        explain(self, self->canonical, self->seen.as_values))
        return true;
    if (!gather_evidence(self))
        return true;
    if (input_count != self->count)
        return (env->system->replayable && self->seen.keys == 0) ||
               neap_fail(error,
                         "it has %d partition%s, and '%s' has %d, so this key's row may be in another task's "
                         "partition. " GLOBAL_REMEDY
                         "give both topics as many partitions and one partitioner",
                         self->count, self->count == 1 ? "" : "s", source_id(self), input_count);

    if (self->cause && !self->stored.data)
        return check_own_frame(self, error);
    if (self->copy->source->key.schema)
        return check_decoded_key(self, error);
    bool is_own_key = is_key_of_message(self);
    if (is_own_key && self->cause && env->job->sources[self->cause->source].role == NEAP_STREAM_REPARTITION)
        return check_repartitioned(self, error);
    return check_placement(self, is_own_key, error);
}

bool neap_table_miss_check(neap_task *task, const neap_table_copy *copy, neap_bytes key, neap_error *error)
{
    char room[sizeof(int64_t)];
    miss self = begin_miss(task, copy, neap_task_cause(task));
    self.stored = key;
    self.canonical = copy->source->key.schema ? NEAP_NIL : neap_table_keys_flip(copy->source->key, key, room);
    if (!self.cause && self.canonical.data && (self.count > 1 || task->partition > 0))
        self.cause = find_in_batch(&self);
    return check(&self, error);
}

const neap_record *neap_table_next_misplaced(neap_task *task, int table, size_t *at, neap_error *error)
{
    const neap_table_copy *copy = neap_task_table_copy(task, table);
    const neap_call *call = task->calls.running;
    bool is_batch = call && call->args.kind == NEAP_CALL_PUT;
    size_t count = is_batch ? call->args.record_count : neap_task_cause(task) != NULL;
    while (*at < count && copy->source->role == NEAP_STREAM_TABLE) {
        const neap_record *record = is_batch ? call->args.records[*at] : neap_task_cause(task);
        ++*at;
        if (!record->key.data ||
            !(copy->source->key.schema || task->env->job->sources[record->source].key.schema))
            continue;
        miss self = begin_miss(task, copy, record);
        self.canonical = is_framed_alike(&self) ? record->key : NEAP_NIL;
        if (!check(&self, error))
            return record;
    }
    return NULL;
}
