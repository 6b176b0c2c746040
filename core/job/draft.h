/* A job while it is being read, and the readers of its typed fields. Private to this folder.
 *
 * The first fault is the one reported. After it, readers go on giving usable defaults, so a caller checks
 * `failed` only before it relies on what came earlier. */
#ifndef NEAP_JOB_DRAFT_H
#define NEAP_JOB_DRAFT_H

#include <jansson.h>

#include "neap/arena.h"
#include "neap/job.h"

typedef struct {
    neap_job job;       /* Once it is finished. First, so that the public pointer is the draft's. */
    json_t *descriptor; /* Its "config" has the overrides, and nothing in it is expanded. */
    json_t *settings;   /* From key to text. */
    json_t *resolved;   /* The settings whose values are known: all but those left unexpanded. */
    neap_arena arena;   /* All else that the job owns. */
    neap_buffer schemas;
    neap_job_options options; /* Until it is finished, like `error`. */
    neap_error *error;
    bool failed;
} neap_draft;

/* An object with named fields. `owner` starts each message about it, as in "input 'views'". */
typedef struct {
    neap_draft *draft;
    json_t *object;
    const char *owner;
} neap_fields;

typedef struct {
    const char **items;
    size_t count;
} neap_names;

#define NEAP_NAMES(...)                                                                                      \
    ((neap_names){(const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)})

/* Takes over `descriptor`. */
neap_draft *neap_draft_begin(json_t *descriptor, const neap_job_options *options, neap_error *error);
/* Keeps `job`, which is immutable from here on. If the draft has failed, frees it and gives NULL. */
neap_job *neap_draft_finish(neap_draft *draft, const neap_job *job);
/* Hands a block from neap_alloc to the job. */
__attribute__((returns_nonnull)) void *neap_draft_keep(neap_draft *draft, void *block);
void neap_draft_keep_schema(neap_draft *draft, neap_schema *schema);
__attribute__((format(printf, 2, 3))) void neap_draft_fail(neap_draft *draft, const char *format, ...);
/* The keys of an object, sorted; none for anything else. The job owns the list. */
neap_names neap_draft_keys(neap_draft *draft, json_t *object);
/* "did you mean 'x'?", naming the nearest of `known`, or "there are none". The job owns the text. */
const char *neap_draft_suggest(neap_draft *draft, const char *name, neap_names known);
/* Refuses a name that Kafka would not take as a topic's. */
void neap_draft_check_topic(neap_draft *draft, const char *owner, const char *what, const char *name);

/* -1 when absent. */
int neap_names_find(neap_names names, const char *name);

/* Parses a JSON object. The error quotes none of the text, which may hold secrets. */
json_t *neap_fields_parse(neap_bytes json, const char *origin, neap_error *error);
/* Refuses any other field. */
void neap_fields_allow(neap_fields fields, neap_names known);

/* Each gives `fallback` for an absent field. Config is text, so numbers and booleans may be written as text.
 */
const char *neap_fields_text(neap_fields fields, const char *name, const char *fallback);
bool neap_fields_boolean(neap_fields fields, const char *name, bool fallback);
int64_t neap_fields_integer(neap_fields fields, const char *name, int64_t fallback, int64_t least,
                            int64_t most);
/* An index in `choices`. */
int neap_fields_choice(neap_fields fields, const char *name, int fallback, neap_names choices);
/* These give NULL for an absent field. Lua cannot tell an empty list from an empty map, so either will do. */
json_t *neap_fields_map(neap_fields fields, const char *name, const char *example);
json_t *neap_fields_list(neap_fields fields, const char *name);

/* A built-in serde, or else a module's. */
neap_serde neap_serde_named(const char *name);
/* A serde with no options, in the format of one that has a schema. */
neap_serde neap_serde_of_same_format(neap_draft *draft, const neap_serde *model);
/* For a `stream` that has its role and its topic. */
neap_serde neap_fields_serde(neap_fields fields, const char *name, const char *fallback,
                             const neap_stream *stream);

/* The steps of reading a job, in order. Each fills in its own fields of the caller's `job`. */
void neap_draft_layer_config(neap_draft *draft);
void neap_draft_read_config(neap_draft *draft, neap_job *job, bool hold_by_default);
void neap_draft_read_streams(neap_draft *draft, neap_job *job, neap_fields plan);
void neap_draft_read_operators(neap_draft *draft, neap_job *job, neap_fields plan);

/* Whether the key is under a prefix whose keys Neap defines. */
bool neap_config_is_builtin(const char *key);

#endif
