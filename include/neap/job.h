/* A validated job: its descriptor with config layered over it and every default applied. Immutable.
 *
 * The descriptor arrives as JSON. Besides the user's fields it has "version" (1), "directory" (where its
 * modules were found) and "plan", which is what the host learnt by loading the code:
 *
 *   "plan": { "methods": ["init", "process"], "operator_state": false,
 *             "repartitions": [{"id": "by-page", "key": "string", "value": "json"}],
 *             "timestamps": {"views": {"time_unit": "s"}}, "looked_up": {"users": true} }
 *
 * The last two have the inputs whose times a graph's functions give, and those that `is_looked_up`. */
#ifndef NEAP_JOB_H
#define NEAP_JOB_H

#include "neap/bytes.h"
#include "neap/canonical_key.h"
#include "neap/error.h"
#include "neap/event_time.h"
#include "neap/log.h"
#include "neap/serde.h"

#define NEAP_TIMER_STORE "__timers"       /* Present when the task has on_timer. */
#define NEAP_OPERATOR_STORE "__operators" /* Present when the plan asks for operator state. */
#define NEAP_LATE_OUTPUT "__late"         /* Likewise. The job may declare it, to choose its serdes. */

typedef enum { NEAP_RESET_FAIL, NEAP_RESET_OLDEST, NEAP_RESET_UPCOMING } neap_reset;

typedef enum {
    NEAP_STREAM_INPUT,
    NEAP_STREAM_REPARTITION, /* Both a source and an output; Neap creates it with a partition per task. */
    NEAP_STREAM_CHANGELOG,
    NEAP_STREAM_TABLE,
    NEAP_STREAM_GLOBAL_TABLE,
    NEAP_STREAM_OUTPUT
} neap_stream_role;

typedef struct {
    neap_stream_role role;
    const char *id;    /* For a changelog, the store's name. */
    const char *topic; /* NULL for an output whose sends name their topics. */
    neap_serde key, value;
    neap_reset offset_default, on_offset_gap;
    int64_t priority;
    bool bootstrap;
    bool takes_late;   /* It is NEAP_LATE_OUTPUT, whose topic Neap creates. */
    bool is_timed;     /* The host finds a value's event time: by `time`, or else by a graph's function. */
    bool is_looked_up; /* It makes a graph's table, in which other inputs' messages look. */
    const char *time;  /* A dotted path, or NULL. */
    neap_time_unit time_unit;
    int64_t idle_ms; /* Nothing is delayed for longer; 0 for no such promise. */
} neap_stream;

static inline const neap_serde *neap_stream_serde(const neap_stream *stream, bool is_key)
{
    return is_key ? &stream->key : &stream->value;
}

static inline bool neap_stream_uses_registry(const neap_stream *stream)
{
    return neap_serde_uses_registry(&stream->value) || neap_serde_uses_registry(&stream->key);
}

/* A record's key as the stream's key serde is to read it. The result may be in `room`. */
static inline neap_bytes neap_stream_key(const neap_stream *stream, neap_bytes key, neap_buffer *room)
{
    bool is_text = stream->key.form == NEAP_FORM_TEXT;
    bool unwraps = stream->value.unwraps && (is_text || stream->key.form == NEAP_FORM_JSON);
    return unwraps ? neap_debezium_key(key, is_text, room) : key;
}

/* Whether each value of a table is stored as a pair of its record's headers and itself. */
static inline bool neap_stream_rows_have_headers(const neap_stream *stream)
{
    return stream->key.is_module || stream->value.is_module || neap_serde_uses_registry(&stream->value);
}

/* Whether its topic is one that Neap makes for the job. */
static inline bool neap_stream_is_internal(const neap_stream *stream)
{
    return stream->role == NEAP_STREAM_REPARTITION || stream->role == NEAP_STREAM_CHANGELOG;
}

typedef struct {
    const char *name;
    bool integer_keys;
    bool reserved; /* One of Neap's own, above. */
    neap_serde value;
    int64_t ttl_ms; /* 0 for none. */
    bool ttl_in_event_time;
    int source; /* Its changelog. */
} neap_store_spec;

typedef enum { NEAP_TABLE_TOPIC, NEAP_TABLE_STORE, NEAP_TABLE_REMOTE } neap_table_kind;

typedef struct {
    const char *id;
    neap_table_kind kind;
    int source; /* TOPIC */
    int store;  /* STORE */
    const char *module;
    int64_t cache_size, cache_ttl_ms; /* REMOTE; 0 for no cache, and for no expiry. */
} neap_table_spec;

typedef enum { NEAP_POLICY_FAIL, NEAP_POLICY_SKIP, NEAP_POLICY_DEAD_LETTER, NEAP_POLICY_HOLD } neap_policy;

/* The methods that the task's module has, as bits. */
typedef enum {
    NEAP_HAS_PUT = 1 << 0,
    NEAP_HAS_WINDOW = 1 << 1,
    NEAP_HAS_FLUSH = 1 << 2,
    NEAP_HAS_PRE_COMMIT = 1 << 3,
    NEAP_HAS_ON_TIMER = 1 << 4,
    NEAP_HAS_ON_INPUT_END = 1 << 5
} neap_method;

/* One call in the function that builds a graph. */
typedef struct {
    const char *name;   /* Unique in the job: the label of its metrics. */
    const char *kind;   /* The method that was called. */
    const char *where;  /* FILE:LINE */
    const int *parents; /* Earlier operators, by index. One that feeds two of its sides is there twice. */
    int parent_count;
} neap_operator;

typedef struct {
    const char *key, *value; /* Numbers and booleans as text; a list with commas between its items. */
} neap_setting;

typedef struct {
    const char *name, *id;
    const char *group;                                                           /* <name>-<id> */
    const char *task_module, *streams_module, *container_context, *task_context; /* NULL when absent. */
    unsigned methods;

    /* All that is read: the `input_count` inputs (users' by id, then repartitions by id), then a changelog
     * for each store, then tables' topics. A reload never changes these. */
    const neap_stream *sources;
    int source_count, input_count;
    const neap_stream *outputs; /* Users' by id, then NEAP_LATE_OUTPUT if they lack it, then repartitions. */
    int output_count;
    const neap_store_spec *stores; /* By name. A job has state if it has any. */
    int store_count;
    const neap_table_spec *tables;
    int table_count;
    const neap_operator *operators; /* None unless it is a graph. */
    int operator_count;

    const neap_setting *settings; /* Every key that is set or has a default, sorted. */
    size_t setting_count;

    const char *processor_id; /* NULL when not set. */
    bool exactly_once;
    bool flush_on_idle;
    neap_policy on_error;
    int dead_letter_output; /* -1 for none. */
    int64_t commit_ms, window_ms, callback_timeout_ms, probation_ms;
    int64_t shutdown_ms;     /* task.shutdown.ms (30000): how long a stop waits for its last checkpoint. */
    int64_t max_concurrency; /* How many of a task's messages may be in progress. */
    int64_t drain_ms;        /* How long a reload, a stop or a rebalance waits for them. */
    int64_t batch_size, batch_bytes, batch_linger_ms;
    int64_t lua_memory_mb;
    int64_t cache_mb; /* state.cache.mb (64): the write cache of all stores and tables in a container. */
    neap_log_level log_level;
    bool log_json;
} neap_job;

/* Counts the sources, and then the outputs. */
static inline const neap_stream *neap_job_stream(const neap_job *job, int index)
{
    return index < job->source_count ? &job->sources[index] : &job->outputs[index - job->source_count];
}

/* Config from outside the job file, later over earlier, and the memory of what each ${...} gave, so that
 * a reload sees the values from the start. */
typedef struct neap_overrides neap_overrides;

neap_overrides *neap_overrides_create(void);
void neap_overrides_destroy(neap_overrides *overrides);
/* Adds the keys of a JSON object. `origin` names it in errors. */
bool neap_overrides_add_json(neap_overrides *overrides, neap_bytes json, const char *origin,
                             neap_error *error);
void neap_overrides_set(neap_overrides *overrides, const char *key, const char *value);

typedef struct {
    neap_overrides *overrides; /* May be NULL. */
    bool expand;               /* False leaves ${...} alone, and does not judge the values that hold one. */
    bool hold_by_default;      /* task.on.error is `hold` unless it is set. */
    bool registers;            /* An output registers its schema unless it says otherwise. */
    neap_schema_mode schemas;
    neap_job_files files; /* Only while it is parsed. Zeroed has none. */
} neap_job_options;

/* NULL if the job is invalid. Passes secrets to neap_log_hide. */
neap_job *neap_job_parse(neap_bytes descriptor_json, const neap_job_options *options, neap_error *error);
void neap_job_destroy(neap_job *job);

/* The descriptor with its overrides, as indented JSON that parses to the same job, but with literal secrets
 * masked. Nothing is expanded. The caller frees it. */
char *neap_job_describe(const neap_job *job);

/* NULL when the key is not set. */
const char *neap_job_setting(const neap_job *job, const char *key);
/* For a job that was left unexpanded: one that has only its settings under `prefix`, expanded. NULL if they
 * cannot be. */
neap_job *neap_job_expand_settings(const neap_job *job, const char *prefix, neap_error *error);
/* Has the log hide a secret that was made from a setting, unless it is too short for that. */
void neap_job_hide_secret(neap_bytes secret);

/* False if going from `running` to `next` needs a restart; `error` then says "restart needed" and why. */
bool neap_job_can_reload(const neap_job *running, const neap_job *next, neap_error *error);

#endif
