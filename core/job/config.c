/* Neap's own config keys, with their defaults and ranges. */
#include "draft.h"

#define LONGEST_MS INT32_MAX /* Nearly 25 days, and what librdkafka and poll can take. */
#define LARGEST_MB (1 << 20)
#define KEY_LIMIT 32

/* Notes each key as it is read, so that the keys that exist are listed nowhere else. */
typedef struct {
    neap_fields fields;
    const char *known[KEY_LIMIT];
    size_t known_count;
} key_reader;

bool neap_config_is_builtin(const char *key)
{
    neap_names prefixes =
        NEAP_NAMES("job.", "task.", "processor.", "lua.", "reload.", "streams.", "state.", "log.");
    for (size_t i = 0; i < prefixes.count; i++)
        if (neap_bytes_start_with(neap_bytes_of(key), prefixes.items[i]))
            return true;
    return false;
}

/* Takes over `fallback`, which may be NULL. */
static void define(key_reader *reader, const char *key, json_t *fallback)
{
    json_t *settings = reader->fields.draft->settings;
    reader->known[reader->known_count++] = key;
    if (fallback && !json_object_get(settings, key))
        json_object_set(settings, key, fallback);
    json_decref(fallback);
}

static const char *read_text(key_reader *reader, const char *key, const char *fallback)
{
    define(reader, key, json_string(fallback));
    return neap_fields_text(reader->fields, key, fallback);
}

static int64_t read_integer(key_reader *reader, const char *key, int fallback, int64_t least, int64_t most)
{
    define(reader, key, json_sprintf("%d", fallback));
    return neap_fields_integer(reader->fields, key, fallback, least, most);
}

static bool read_boolean(key_reader *reader, const char *key, bool fallback)
{
    define(reader, key, json_string(fallback ? "true" : "false"));
    return neap_fields_boolean(reader->fields, key, fallback);
}

static int read_choice(key_reader *reader, const char *key, int fallback, neap_names choices)
{
    define(reader, key, json_string(choices.items[fallback]));
    return neap_fields_choice(reader->fields, key, fallback, choices);
}

/* -1 turns it off. 0 means as often as the clock allows, so that the loop never spins. */
static int64_t read_interval(key_reader *reader, const char *key, int fallback_ms)
{
    int64_t interval_ms = read_integer(reader, key, fallback_ms, -1, LONGEST_MS);
    return interval_ms == 0 ? 1 : interval_ms;
}

static void read_keys(key_reader *reader, neap_job *job, bool hold_by_default)
{
    job->id = read_text(reader, "job.id", "1");
    job->exactly_once = read_choice(reader, "job.guarantee", 0, NEAP_NAMES("at_least_once", "exactly_once"));
    job->processor_id = read_text(reader, "processor.id", NULL);

    job->commit_ms = read_interval(reader, "task.commit.ms", job->exactly_once ? 100 : 5000);
    job->window_ms = read_interval(reader, "task.window.ms", -1);
    job->flush_on_idle = read_boolean(reader, "task.flush.on.idle", true);
    job->on_error =
        read_choice(reader, "task.on.error", hold_by_default ? NEAP_POLICY_HOLD : NEAP_POLICY_FAIL,
                    NEAP_NAMES("fail", "skip", "dead_letter", "hold"));
    define(reader, "task.dead.letter.stream", NULL); /* It is read once the outputs are known. */
    job->callback_timeout_ms = read_integer(reader, "task.callback.timeout.ms", 60000, 1, LONGEST_MS);
    job->shutdown_ms = read_integer(reader, "task.shutdown.ms", 30000, 1, LONGEST_MS);
    job->max_concurrency = read_integer(reader, "task.max.concurrency", 1, 1, 10000);
    job->drain_ms = read_integer(reader, "task.drain.ms", 2000, 0, LONGEST_MS);
    job->batch_size = read_integer(reader, "task.batch.size", 500, 1, 10000000);
    job->batch_bytes = read_integer(reader, "task.batch.bytes", 8 << 20, 1, INT32_MAX);
    job->batch_linger_ms = read_integer(reader, "task.batch.linger.ms", 0, 0, LONGEST_MS);

    job->probation_ms = read_integer(reader, "reload.probation.ms", 60000, 0, LONGEST_MS);
    job->lua_memory_mb = read_integer(reader, "lua.memory.limit.mb", 1024, 1, LARGEST_MB);
    job->cache_mb = read_integer(reader, "state.cache.mb", 64, 1, LARGEST_MB);
    job->log_level =
        read_choice(reader, "log.level", NEAP_LOG_INFO, NEAP_NAMES("debug", "info", "warn", "error"));
    job->log_json = read_choice(reader, "log.format", 0, NEAP_NAMES("plain", "json"));

    /* The other keys under this prefix are for Kafka to judge. */
    (void)neap_fields_integer(reader->fields, "topic.replication.factor", 1, 1, INT16_MAX);
}

static void list_settings(neap_draft *draft, neap_job *job, neap_names keys)
{
    neap_setting *settings = neap_draft_keep(draft, neap_alloc(keys.count, sizeof *settings));
    for (size_t i = 0; i < keys.count; i++)
        settings[i] =
            (neap_setting){keys.items[i], json_string_value(json_object_get(draft->settings, keys.items[i]))};
    job->settings = settings;
    job->setting_count = keys.count;
}

neap_job *neap_job_expand_settings(const neap_job *job, const char *prefix, neap_error *error)
{
    json_t *config = json_object();
    for (const neap_setting *setting = job->settings; setting < job->settings + job->setting_count; setting++)
        if (neap_bytes_start_with(neap_bytes_of(setting->key), prefix))
            json_object_set_new(config, setting->key, json_string_nocheck(setting->value));
    neap_draft *draft =
        neap_draft_begin(json_pack("{so}", "config", config), &(neap_job_options){.expand = true}, error);
    neap_draft_layer_config(draft);
    neap_job expanded = {0};
    list_settings(draft, &expanded, neap_draft_keys(draft, draft->settings));
    return neap_draft_finish(draft, &expanded);
}

void neap_draft_read_config(neap_draft *draft, neap_job *job, bool hold_by_default)
{
    key_reader reader = {.fields = {draft, draft->resolved, "config"}};
    read_keys(&reader, job, hold_by_default);

    neap_names known = {reader.known, reader.known_count};
    neap_names keys = neap_draft_keys(draft, draft->settings);
    for (size_t i = 0; i < keys.count; i++) {
        const char *key = keys.items[i];
        bool of_stream = strncmp(key, "streams.", strlen("streams.")) == 0;
        if (neap_config_is_builtin(key) && !of_stream && neap_names_find(known, key) < 0)
            neap_draft_fail(draft, "unknown config key '%s'; %s (Start your own keys with 'app.')", key,
                            neap_draft_suggest(draft, key, known));
    }
    list_settings(draft, job, keys);

    neap_draft_check_topic(draft, "config", "job.id", job->id);
    if (job->processor_id)
        neap_draft_check_topic(draft, "config", "processor.id", job->processor_id);
    job->group = neap_draft_keep(draft, neap_format("%s-%s", job->name, job->id));
}
