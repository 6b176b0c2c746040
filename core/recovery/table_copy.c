#include "table_copy.h"

#include <stdlib.h>

#include "stores.h"

#define DROP_SLICE 1024
#define SAVE_INTERVAL_MS 60000
#define IDLE_SAVE_INTERVAL_MS 600000 /* Only to record that no tombstone was missed until then. */
#define CONFIRM_INTERVAL_MS 1000
#define UNKNOWN_BACKLOG 4096

void neap_table_copy_discard(neap_table_copy *copy, const char *reason)
{
    if (copy->phase != NEAP_COPY_DISCARDED)
        neap_log(NEAP_LOG_WARN, "table '%s' is read again, because %s", copy->source->id, reason);
    copy->phase = NEAP_COPY_DISCARDED;
    copy->is_behind = true;
    neap_wake_at_once(copy->env);
}

void neap_table_copy_note_fault(neap_table_copy *copy)
{
    bool damage = false;
    const char *fault = neap_state_fault(copy->state, &damage);
    if (damage)
        neap_table_copy_discard(copy, fault);
    else if (!copy->env->failure)
        neap_env_fail(copy->env, "table '%s': %s", copy->source->id, fault);
}

/* Goes on from the label, unless there is a reason not to. */
static bool resume(neap_table_copy *copy)
{
    neap_bytes text = neap_state_label(copy->state);
    if (!text.data)
        return false;
    json_t *label = json_loadb(text.data, text.size, 0, NULL);
    const char *reason = neap_table_label_distrust(label, copy->identity, copy->logs, copy->partition_count,
                                                   neap_clock_wall_ms(copy->env->clock));
    if (reason) {
        neap_log(NEAP_LOG_INFO, "table '%s' is read again, because %s", copy->source->id, reason);
    } else {
        neap_table_summary summary = neap_table_label_summary(label);
        neap_key_evidence_merge(&copy->evidence, &summary.evidence);
        neap_rows_init(&copy->rows, copy->state, summary.dropped_ms);
        neap_table_label_read_schemas(label, &copy->schemas);
        for (size_t i = 0; i < copy->partition_count; i++)
            copy->marks[i] = neap_table_label_mark(label, i);
    }
    json_decref(label);
    return !reason;
}

static void begin_loading(neap_table_copy *copy)
{
    neap_error error;
    bool resumed = resume(copy);
    if (!resumed && !neap_state_wipe(copy->state, &error)) {
        neap_table_copy_note_fault(copy);
        return;
    }
    for (size_t i = 0; i < copy->partition_count; i++) {
        const neap_location *log = &copy->logs[i];
        neap_table_mark *mark = &copy->marks[i];
        if (!resumed)
            *mark = (neap_table_mark){log->oldest, log->oldest, NEAP_NO_FINGERPRINT,
                                      neap_clock_wall_ms(copy->env->clock)};
        copy->parts[i].unconfirmed = mark->last.offset >= 0;
        neap_replay_open(copy->env, &copy->partitions[i], log,
                         copy->parts[i].unconfirmed ? mark->last.offset : log->oldest);
    }
    copy->phase = NEAP_COPY_LOADING;
    neap_wake_at_once(copy->env);
}

neap_table_copy *neap_table_copy_open(neap_env *env, int table, int32_t partition, const neap_location *logs,
                                      size_t count)
{
    int source = env->first_job->tables[table].source;
    const neap_stream *stream = &env->first_job->sources[source];
    char *path = count > 0 ? neap_table_files_path(env, stream->id, partition) : NULL;
    bool is_kept = path != NULL;
    neap_error error;
    neap_state *state = neap_state_open(path, neap_row_stores, NEAP_ROW_STORES, env->clock, &error);
    free(path);
    if (!state) {
        neap_env_fail(env, "table '%s': %s", stream->id, error.message);
        return NULL;
    }
    neap_table_copy *copy = neap_alloc(1, sizeof *copy + count * sizeof(neap_replay));
    *copy = (neap_table_copy){.env = env,
                              .source = stream,
                              .table = table,
                              .state = state,
                              .identity = is_kept ? neap_table_label_identity(env, source) : NULL,
                              .saved_at_ms = NEAP_NO_TIME,
                              .evidence = NEAP_NO_KEY_EVIDENCE,
                              .logs = neap_alloc(count, sizeof *copy->logs),
                              .marks = neap_alloc(count, sizeof *copy->marks),
                              .parts = neap_alloc(count, sizeof *copy->parts),
                              .partition_count = count};
    for (size_t i = 0; i < count; i++)
        copy->logs[i] = logs[i];
    neap_rows_init(&copy->rows, state, NEAP_NO_TIME);
    if (neap_state_rewrite_bytes(state) == 0)
        begin_loading(copy);
    return copy;
}

void neap_table_copy_check(neap_table_copy *copy)
{
    neap_error error;
    neap_wake_at_once(copy->env);
    if (!neap_state_rewrite_slice(copy->state, &error))
        neap_env_fail(copy->env, "table '%s': %s", copy->source->id, error.message);
    else if (neap_state_rewrite_bytes(copy->state) == 0)
        begin_loading(copy);
}

static bool is_sound(const neap_table_copy *copy)
{
    return (copy->phase == NEAP_COPY_LOADING || copy->phase == NEAP_COPY_FOLLOWING) &&
           !neap_state_fault(copy->state, NULL);
}

static bool is_worth_saving(const neap_table_copy *copy)
{
    return copy->identity && is_sound(copy) && !copy->owes_letters &&
           (copy->unsaved || neap_state_label(copy->state).data);
}

/* Adding a record twice is not harmless, so a save that a crash cuts short must leave no label. */
static bool save(neap_table_copy *copy, neap_error *error)
{
    neap_table_summary summary = {copy->rows.dropped_ms, copy->evidence};
    char *text = copy->identity && !copy->owes_letters
                     ? neap_table_label_text(copy->identity, summary, &copy->schemas, copy->marks,
                                             copy->partition_count)
                     : NULL;
    neap_state_void_label(copy->state);
    bool saved = neap_save_local_copy(copy->env, copy->state, text ? text : "{}", error);
    copy->unsaved = !text;
    free(text);
    return saved;
}

bool neap_table_copy_save_if_due(neap_table_copy *copy)
{
    int64_t interval_ms = copy->unsaved ? SAVE_INTERVAL_MS : IDLE_SAVE_INTERVAL_MS;
    if (copy->phase != NEAP_COPY_FOLLOWING || !is_worth_saving(copy))
        return false;
    if (copy->saved_at_ms == NEAP_NO_TIME && !copy->unsaved)
        copy->saved_at_ms = copy->env->now_ms;
    if (copy->saved_at_ms != NEAP_NO_TIME && !neap_is_due(copy->env, copy->saved_at_ms + interval_ms))
        return false;
    neap_error error;
    if (!save(copy, &error))
        neap_table_copy_note_fault(copy);
    copy->saved_at_ms = copy->env->now_ms;
    return true;
}

void neap_table_copy_shrink(neap_table_copy *copy)
{
    neap_error error;
    if (is_sound(copy) && !(save(copy, &error) && neap_state_shrink(copy->state, &error)))
        neap_table_copy_note_fault(copy);
}

void neap_table_copy_owe_letters(neap_table_copy *copy, bool owes)
{
    copy->owes_letters = owes;
}

void neap_table_copy_close(neap_table_copy *copy)
{
    neap_error error;
    bool is_discarded = copy->phase == NEAP_COPY_DISCARDED && neap_state_rewrite_bytes(copy->state) == 0;
    if (is_discarded ? !neap_state_wipe(copy->state, &error) : is_worth_saving(copy) && !save(copy, &error))
        neap_log(NEAP_LOG_WARN, "table '%s': %s", copy->source->id, error.message);
    for (size_t i = 0; i < copy->partition_count; i++)
        neap_replay_close(copy->env, &copy->partitions[i]);
    neap_state_close(copy->state);
    neap_rows_free(&copy->rows);
    neap_table_schemas_free(&copy->schemas);
    neap_buffer_free(&copy->spelling);
    neap_buffer_free(&copy->packed);
    free(copy->identity);
    free(copy->logs);
    free(copy->marks);
    free(copy->parts);
    free(copy);
}

neap_bytes neap_table_copy_spell(neap_table_copy *copy, neap_bytes key)
{
    return neap_table_keys_spell(copy->source->key, key, &copy->spelling);
}

neap_bytes neap_table_copy_keep_key(neap_table_copy *copy, neap_bytes key)
{
    copy->spelling.size = 0;
    neap_buffer_append(&copy->spelling, key.data, key.size);
    return neap_buffer_bytes(&copy->spelling);
}

/* A key with a schema is stored decoded, so that it is the same under any writer's schema. */
static bool spell_key(neap_table_copy *copy, const neap_record *record, neap_bytes *key, neap_error *error)
{
    if (!copy->source->key.schema) {
        *key = neap_table_keys_of_record(copy->source, copy->source->key, record, &copy->spelling);
        return true;
    }
    neap_host *host = copy->env->host;
    copy->spelling.size = 0;
    bool decoded = !record->key.data ||
                   host->methods->transcode(host, record, true, NEAP_FORM_MSGPACK, &copy->spelling, error);
    *key = copy->spelling.size > 0 ? neap_buffer_bytes(&copy->spelling) : NEAP_NIL;
    return decoded;
}

static neap_bytes pack_value(neap_table_copy *copy, const neap_record *record)
{
    if (!record->value.data || !neap_stream_rows_have_headers(copy->source))
        return record->value;
    /* Other headers matter only to a module. */
    bool keeps_headers = copy->source->key.is_module || copy->source->value.is_module ||
                         neap_framing_header(record->headers, false).data;
    copy->packed.size = 0;
    neap_pairs_append(&copy->packed, keeps_headers ? record->headers : NEAP_NIL, record->value);
    return neap_buffer_bytes(&copy->packed);
}

static bool check_key(const neap_table_copy *copy, neap_bytes key, neap_error *error)
{
    if (!key.data)
        return neap_fail(error, "a table's records need keys");
    if (key.size > NEAP_KEY_LIMIT)
        return neap_fail(error, "its key has %zu bytes, and a table's may have %d", key.size, NEAP_KEY_LIMIT);
    if (copy->source->key.form == NEAP_FORM_INT64 && key.size != sizeof(int64_t))
        return neap_fail(error, "its key has %zu bytes, and an integer has 8", key.size);
    return true;
}

typedef struct {
    neap_table_copy *copy;
    size_t index; /* Of the partition. */
    neap_row_judge *judge;
    void *argument;
} loading;

static bool add_row(const loading *load, const neap_record *record, neap_error *error)
{
    neap_table_copy *copy = load->copy;
    neap_event_time time = neap_time_of_timestamp(record);
    neap_row_fate fate = NEAP_ROW_TAKEN;
    neap_lookup known = neap_stream_uses_registry(copy->source)
                            ? neap_table_schemas_add(&copy->schemas, copy->env, record, error)
                            : NEAP_FOUND;
    if (known == NEAP_UNAVAILABLE)
        return false;
    if (known == NEAP_NOT_FOUND)
        fate = load->judge(load->argument, copy, record, error->message, NULL);
    else if (record->key.data && record->value.data &&
             (copy->source->is_timed || copy->source->value.unwraps))
        fate = load->judge(load->argument, copy, record, NULL, &time);
    neap_bytes key = NEAP_NIL;
    if (fate == NEAP_ROW_TAKEN && !(spell_key(copy, record, &key, error) && check_key(copy, key, error)))
        fate = load->judge(load->argument, copy, record, error->message, NULL);
    if (fate != NEAP_ROW_TAKEN)
        return fate == NEAP_ROW_SKIPPED;

    neap_bytes value = time.ms == NEAP_NO_TIME ? NEAP_NIL : pack_value(copy, record);
    time = value.data ? time : neap_time_of_timestamp(record);
    char room[sizeof(int64_t)];
    bool is_new;
    if (!neap_rows_add(&copy->rows, neap_table_keys_flip(copy->source->key, key, room), time, value, &is_new,
                       error)) {
        neap_table_copy_note_fault(copy);
        return false;
    }
    int32_t count = copy->env->partition_counts[record->source];
    if (is_new && value.data && count > 1 && copy->source->role == NEAP_STREAM_TABLE)
        neap_key_evidence_add(&copy->evidence, copy->source, record, key, count);
    return true;
}

static bool apply_record(void *argument, const neap_record *record, neap_error *error)
{
    const loading *load = argument;
    neap_table_copy *copy = load->copy;
    neap_table_mark *mark = &copy->marks[load->index];
    neap_table_part *part = &copy->parts[load->index];
    neap_fingerprint print = copy->identity ? neap_table_label_fingerprint(record) : NEAP_NO_FINGERPRINT;
    if (part->unconfirmed) {
        part->unconfirmed = print.offset != mark->last.offset || print.hash != mark->last.hash;
        return !part->unconfirmed;
    }
    if (!add_row(load, record, error))
        return false;
    mark->last = print;
    copy->unsaved = true;
    return true;
}

/* What an open transaction holds back is not known to be rows, and may be this job's own. */
static int64_t find_known_end(const neap_table_copy *copy, size_t index, int64_t position)
{
    const neap_env *env = copy->env;
    const neap_location *log = &copy->logs[index];
    neap_reader *reader = copy->partitions[index].reader;
    const neap_record *record;
    neap_read read = env->io->peek(reader, &record);
    if (read == NEAP_READ_QUIET || read == NEAP_READ_END)
        return position;
    int64_t lag = read == NEAP_READ_HEAD ? 0 : env->io->lag(reader);
    if (read == NEAP_READ_RECORD)
        position = record->offset;
    if (read == NEAP_READ_RECORD && lag < 1)
        lag = UNKNOWN_BACKLOG;
    int64_t end = env->io->end ? env->io->end(env->system, log->source, log->partition) : NEAP_NO_OFFSET;
    return end > position + lag ? end : position + lag;
}

/* A reader whose broker is away stays at the last head that it heard of. */
static bool is_cut_off(const neap_env *env, const neap_location *log)
{
    neap_obstacle obstacle;
    return env->io->obstacle &&
           env->io->obstacle(env->system, NEAP_WORK_READ, log->source, log->partition, &obstacle);
}

static void poll_partition(loading *load)
{
    neap_table_copy *copy = load->copy;
    neap_env *env = copy->env;
    neap_replay *replay = &copy->partitions[load->index];
    neap_table_part *part = &copy->parts[load->index];
    neap_table_mark *mark = &copy->marks[load->index];
    neap_error error;
    neap_replay_result result = neap_replay_poll(env, replay, true, apply_record, load, &error);
    if (result == NEAP_REPLAY_GAP) {
        neap_table_copy_discard(copy, "it lost its place in its topic");
        return;
    }
    if (part->unconfirmed && (result == NEAP_REPLAY_FAILED || replay->position > mark->last.offset))
        neap_table_copy_discard(copy, "its topic no longer has the last record of its local copy");
    if (part->unconfirmed)
        return;
    mark->position = env->io->position(replay->reader);
    part->known_end = find_known_end(copy, load->index, mark->position);
    if (part->known_end > mark->position)
        copy->is_behind = true;
    else if (copy->identity && env->wall_ms - mark->current_ms >= CONFIRM_INTERVAL_MS &&
             !is_cut_off(env, &copy->logs[load->index]))
        mark->current_ms = env->wall_ms;
}

bool neap_table_copy_poll(neap_table_copy *copy, neap_row_judge *judge, void *argument)
{
    if (neap_state_fault(copy->state, NULL))
        neap_table_copy_note_fault(copy);
    if (!is_sound(copy) || copy->env->stopping)
        return copy->phase != NEAP_COPY_DISCARDED || copy->env->stopping;
    neap_state_accept(copy->state); /* Which lets reads fill the cache again. */
    copy->is_behind = false;
    bool loaded = true;
    for (size_t i = 0; i < copy->partition_count; i++) {
        if (is_sound(copy) && !copy->env->stopping)
            poll_partition(&(loading){copy, i, judge, argument});
        loaded &= copy->partitions[i].caught_up && !copy->parts[i].unconfirmed;
    }
    neap_lookup known = loaded && copy->phase == NEAP_COPY_LOADING
                            ? neap_table_schemas_fetch(&copy->schemas, copy->env)
                            : NEAP_FOUND;
    if (known == NEAP_NOT_FOUND)
        neap_table_copy_discard(copy, "the registry no longer has a schema that its rows name");
    if (loaded && is_sound(copy) && known == NEAP_FOUND)
        copy->phase = NEAP_COPY_FOLLOWING;
    return copy->phase != NEAP_COPY_DISCARDED;
}

void neap_table_copy_drop(neap_table_copy *copy, int64_t horizon_ms)
{
    if (horizon_ms == NEAP_NO_TIME || copy->rows.due_ms > horizon_ms || !is_sound(copy))
        return;
    neap_error error;
    if (!neap_rows_drop(&copy->rows, horizon_ms,
                        DROP_SLICE * (copy->is_behind ? 4 * copy->partition_count : 1), &error))
        neap_table_copy_note_fault(copy);
    if (copy->rows.due_ms <= horizon_ms)
        neap_wake_at_once(copy->env);
}
