/* The questions that have been put to the registry, and their answers. */
#include "neap/schema_registry.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "download.h"
#include "neap/text.h"
#include "subject.h"

#define BELIEF_MS 60000
#define REFUSAL_LIMIT 4096
#define RECENT_COUNT 256

typedef enum { OF_ID, OF_LATEST, OF_SCHEMA, OF_DRY_RUN, OF_VERSIONS } question_kind;

typedef struct question {
    neap_schema_id id;
    neap_schema *schema; /* OF_ID */
    question_kind kind;
    neap_lookup state;
    int64_t since_ms; /* When it was asked, or refused. */
    char *refusal;
    neap_inquiry inquiry;
    /* Of a subject. */
    neap_buffer key;
    char *subject;
    const neap_schema_format *format;
    neap_subject_search *search;
    neap_subject_fit fit;
    neap_buffer versions;
    UT_hash_handle hh;
    struct question *prev, *next;
} question;

struct neap_schema_registry {
    const question *recent[RECENT_COUNT]; /* Found ids, by one byte of theirs. It saves a message the hash. */
    neap_rest *rest;
    const neap_clock *clock;
    question *by_id, *by_subject;
    question *open, *refused; /* The oldest first. */
    size_t refusal_count;
    neap_buffer key; /* Room for one. */
    bool has_answered;
};

neap_schema_registry *neap_schema_registry_create(const neap_job *job, neap_network *network,
                                                  const neap_clock *clock)
{
    neap_schema_registry *registry = neap_alloc(1, sizeof *registry);
    registry->rest = neap_rest_create(job, network, clock);
    registry->clock = clock;
    return registry;
}

static void free_question(question *asked)
{
    neap_inquiry_end(&asked->inquiry);
    neap_subject_search_destroy(asked->search);
    neap_schema_destroy(asked->schema);
    neap_buffer_free(&asked->key);
    neap_buffer_free(&asked->versions);
    free(asked->subject);
    free(asked->refusal);
    free(asked);
}

static void forget(neap_schema_registry *registry, question *asked)
{
    if (asked->state == NEAP_UNAVAILABLE) {
        DL_DELETE(registry->open, asked);
    } else if (asked->state == NEAP_NOT_FOUND) {
        DL_DELETE(registry->refused, asked);
        assert(registry->refused != asked);
        registry->refusal_count--;
    }
    question **table = asked->kind == OF_ID ? &registry->by_id : &registry->by_subject;
    assert(*table);
    HASH_DEL(*table, asked);
    free_question(asked);
}

void neap_schema_registry_destroy(neap_schema_registry *registry)
{
    if (!registry)
        return;
    question *all[] = {registry->by_id, registry->by_subject};
    HASH_CLEAR(hh, registry->by_id);
    HASH_CLEAR(hh, registry->by_subject);
    for (size_t i = 0; i < NEAP_COUNT(all); i++) {
        for (question *asked = all[i], *next; asked; asked = next) {
            next = asked->hh.next;
            free_question(asked);
        }
    }
    neap_rest_destroy(registry->rest);
    neap_buffer_free(&registry->key);
    free(registry);
}

void neap_schema_registry_forget_refusals(neap_schema_registry *registry)
{
    while (registry->refused) {
        assert(registry->refused->state == NEAP_NOT_FOUND);
        forget(registry, registry->refused);
    }
}

/* Takes NULL, and gives it for a refusal that is too old. */
static question *unless_stale(neap_schema_registry *registry, question *asked)
{
    if (!asked || asked->state != NEAP_NOT_FOUND ||
        neap_clock_monotonic_ms(registry->clock) - asked->since_ms < BELIEF_MS)
        return asked;
    forget(registry, asked);
    return NULL;
}

static question *open_question(neap_schema_registry *registry, question_kind kind)
{
    question *asked = neap_alloc(1, sizeof *asked);
    *asked = (question){.kind = kind,
                        .state = NEAP_UNAVAILABLE,
                        .since_ms = neap_clock_monotonic_ms(registry->clock),
                        .inquiry = {.rest = registry->rest}};
    DL_APPEND(registry->open, asked);
    return asked;
}

static question *open_id(neap_schema_registry *registry, const neap_schema_id *id)
{
    question *asked = open_question(registry, OF_ID);
    asked->id = *id;
    HASH_ADD(hh, registry->by_id, id, sizeof *id, asked);
    return asked;
}

static question *find_id(const neap_schema_registry *registry, const neap_schema_id *id)
{
    question *asked;
    HASH_FIND(hh, registry->by_id, id, sizeof *id, asked);
    return asked;
}

/* `refusal` is NULL if it was found. */
static void close_question(neap_schema_registry *registry, question *asked, const char *refusal)
{
    DL_DELETE(registry->open, asked);
    neap_inquiry_end(&asked->inquiry);
    neap_subject_search_destroy(asked->search);
    asked->search = NULL;
    asked->state = refusal ? NEAP_NOT_FOUND : NEAP_FOUND;
    asked->refusal = refusal ? neap_strdup(refusal) : NULL;
    asked->since_ms = neap_clock_monotonic_ms(registry->clock);
    registry->has_answered = true;
    if (!refusal)
        return;
    DL_APPEND(registry->refused, asked);
    if (++registry->refusal_count > REFUSAL_LIMIT)
        forget(registry, registry->refused);
}

/* Takes over a schema that came with the answer to another question. */
static void learn(neap_schema_registry *registry, const neap_schema_id *id, neap_schema *schema)
{
    question *asked = find_id(registry, id);
    if (asked && asked->state == NEAP_FOUND) {
        neap_schema_destroy(schema);
        return;
    }
    if (asked)
        forget(registry, asked);
    asked = open_id(registry, id);
    asked->schema = schema;
    close_question(registry, asked, NULL);
}

static neap_lookup pursue_latest(neap_schema_registry *registry, question *asked, neap_error *error)
{
    neap_schema *schema = NULL;
    neap_lookup result =
        neap_subject_latest(&asked->inquiry, asked->subject, asked->format, &asked->id, &schema, error);
    if (schema)
        learn(registry, &asked->id, schema);
    return result;
}

static void pursue(neap_schema_registry *registry, question *asked)
{
    neap_inquiry *inquiry = &asked->inquiry;
    neap_error error;
    neap_lookup result = NEAP_NOT_FOUND;
    if (asked->kind == OF_ID)
        result = neap_download_id(inquiry, &asked->id, &asked->schema, &error);
    else if (!*asked->subject)
        neap_error_set(&error, "a subject's name cannot be empty");
    else if (asked->kind == OF_LATEST)
        result = pursue_latest(registry, asked, &error);
    else if (asked->kind == OF_VERSIONS)
        result = neap_subject_list(inquiry, asked->subject, &asked->versions, &error);
    else
        result = neap_subject_search_run(asked->search, inquiry, &asked->id, &asked->fit, &error);
    if (result != NEAP_UNAVAILABLE)
        close_question(registry, asked, result == NEAP_FOUND ? NULL : error.message);
}

int64_t neap_schema_registry_poll(neap_schema_registry *registry)
{
    /* From the start each time, since one answer may close another question too. */
    for (question *asked = registry->open; asked;) {
        bool has_news = neap_inquiry_take_news(&asked->inquiry);
        if (has_news)
            pursue(registry, asked);
        asked = has_news ? registry->open : asked->next;
    }
    int64_t wake_ms = neap_rest_poll(registry->rest);
    bool has_answered = registry->has_answered;
    registry->has_answered = false;
    return has_answered ? NEAP_AT_ONCE : wake_ms;
}

static inline size_t recent_slot(const neap_schema_id *id)
{
    return (unsigned char)id->bytes[NEAP_ID_PREFIX_SIZE - 1];
}

static inline const question *find_recent(const neap_schema_registry *registry, const neap_schema_id *id)
{
    const question *asked = registry->recent[recent_slot(id)];
    return asked && memcmp(&asked->id, id, sizeof *id) == 0 ? asked : NULL;
}

__attribute__((noinline)) static neap_lookup fetch_slowly(neap_schema_registry *registry,
                                                          const neap_schema_id *id)
{
    question *asked = unless_stale(registry, find_id(registry, id));
    if (!asked)
        pursue(registry, asked = open_id(registry, id));
    if (asked->state == NEAP_FOUND)
        registry->recent[recent_slot(id)] = asked;
    return asked->state;
}

neap_lookup neap_schema_registry_fetch(neap_schema_registry *registry, const neap_schema_id *id)
{
    return find_recent(registry, id) ? NEAP_FOUND : fetch_slowly(registry, id);
}

const neap_schema *neap_schema_registry_get(const neap_schema_registry *registry, const neap_schema_id *id,
                                            neap_error *error)
{
    const question *asked = find_recent(registry, id);
    asked = asked ? asked : find_id(registry, id);
    if (asked && asked->state == NEAP_FOUND)
        return asked->schema;
    if (error && asked && asked->refusal)
        neap_error_set(error, "%s", asked->refusal);
    else if (error)
        neap_error_set(error, "schema %s has not come from the registry yet", neap_schema_id_show(id).text);
    return NULL;
}

static uint64_t hash_on(uint64_t hash, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

/* By the schema's text, since a reload may put another schema at the same address. */
static void make_key(neap_buffer *key, question_kind kind, const neap_subject_query *query)
{
    uint64_t head[] = {kind, query->schema && query->registers, (uintptr_t)query->format, 0};
    for (size_t i = 0; query->schema && i < query->schema->source.count; i++) {
        const neap_schema_file *file = &query->schema->source.files[i];
        head[3] = hash_on(hash_on(head[3], file->name), file->text);
    }
    key->size = 0;
    neap_buffer_append(key, head, sizeof head);
    neap_buffer_append(key, query->subject, strlen(query->subject));
}

static const question *ask_subject(neap_schema_registry *registry, question_kind kind,
                                   const neap_subject_query *query, neap_error *error)
{
    make_key(&registry->key, kind, query);
    question *asked;
    HASH_FIND(hh, registry->by_subject, registry->key.data, registry->key.size, asked);
    if (!(asked = unless_stale(registry, asked))) {
        asked = open_question(registry, kind);
        make_key(&asked->key, kind, query);
        asked->subject = neap_strdup(query->subject);
        asked->format = query->format;
        asked->search = query->schema ? neap_subject_search_create(query, kind == OF_DRY_RUN) : NULL;
        HASH_ADD_KEYPTR(hh, registry->by_subject, asked->key.data, asked->key.size, asked);
        pursue(registry, asked);
    }
    if (error && asked->refusal)
        neap_error_set(error, "%s", asked->refusal);
    return asked;
}

neap_lookup neap_schema_registry_resolve(neap_schema_registry *registry, const neap_subject_query *query,
                                         neap_schema_id *id, neap_error *error)
{
    const question *asked = ask_subject(registry, query->schema ? OF_SCHEMA : OF_LATEST, query, error);
    if (asked->state == NEAP_FOUND)
        *id = asked->id;
    return asked->state;
}

neap_lookup neap_schema_registry_dry_run(neap_schema_registry *registry, const neap_subject_query *query,
                                         neap_subject_fit *fit, neap_error *error)
{
    const question *asked = ask_subject(registry, OF_DRY_RUN, query, error);
    *fit = asked->fit;
    return asked->state;
}

neap_lookup neap_schema_registry_list(neap_schema_registry *registry, const char *subject,
                                      const neap_subject_version **versions, size_t *count, neap_error *error)
{
    const question *asked =
        ask_subject(registry, OF_VERSIONS, &(neap_subject_query){.subject = subject}, error);
    *versions = (const neap_subject_version *)asked->versions.data;
    *count = asked->state == NEAP_FOUND ? asked->versions.size / sizeof **versions : 0;
    return asked->state;
}

bool neap_schema_registry_is_stuck(const neap_schema_registry *registry, neap_obstacle *obstacle)
{
    const question *oldest = registry->open;
    return oldest && neap_rest_is_stuck(registry->rest) &&
           neap_schema_registry_obstacle(registry, oldest->kind == OF_ID ? &oldest->id : NULL, obstacle);
}

bool neap_schema_registry_obstacle(const neap_schema_registry *registry, const neap_schema_id *id,
                                   neap_obstacle *obstacle)
{
    const question *asked = id ? find_id(registry, id) : registry->open;
    while (!id && asked && asked->kind == OF_ID)
        asked = asked->next;
    if (!asked || asked->state != NEAP_UNAVAILABLE)
        return false;
    neap_buffer text = {0};
    if (id) {
        neap_buffer_printf(&text, "schema %s from ", neap_schema_id_show(id).text);
    } else {
        neap_buffer_printf(&text, "subject '");
        neap_answer_quote(&text, asked->subject);
        neap_buffer_printf(&text, "' from ");
    }
    neap_inquiry_explain(&asked->inquiry, &text);
    *obstacle = (neap_obstacle){.cause = NEAP_WAIT_SCHEMA_REGISTRY,
                                .waited_ms = neap_clock_monotonic_ms(registry->clock) - asked->since_ms};
    (void)snprintf(obstacle->detail, sizeof obstacle->detail, "%s", text.data);
    obstacle->detail[neap_utf8_prefix(neap_bytes_of(obstacle->detail))] = '\0';
    neap_buffer_free(&text);
    return true;
}
