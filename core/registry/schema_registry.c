/* The open lookups, and the cache of their results. */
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

#define NEGATIVE_TTL_MS 60000
#define NEGATIVE_CACHE_LIMIT 4096
#define RECENT_COUNT 256

typedef enum { BY_ID, LATEST_VERSION, BY_SCHEMA, DRY_RUN, ALL_VERSIONS } lookup_kind;

typedef struct registry_lookup {
    neap_schema_id id;
    neap_schema *schema; /* BY_ID */
    lookup_kind kind;
    neap_lookup state;
    int64_t since_ms; /* When it was opened, or closed. */
    char *refusal;
    neap_request_set requests;
    /* Of a subject. */
    neap_buffer key;
    char *subject;
    const neap_schema_format *format;
    neap_subject_resolver *resolver;
    neap_subject_fit fit;
    neap_buffer versions;
    bool is_released; /* The next poll cancels it, if it is still open. */
    UT_hash_handle hh;
    struct registry_lookup *prev, *next;
} registry_lookup;

struct neap_schema_registry {
    const registry_lookup
        *recent[RECENT_COUNT]; /* Found ids, by one byte of theirs. It saves a message the hash. */
    neap_rest *rest;
    const neap_clock *clock;
    registry_lookup *by_id, *by_subject;
    registry_lookup *open, *negative_cache; /* The oldest first. */
    size_t negative_count;
    neap_buffer key;             /* Room for one. */
    bool has_opened, has_closed; /* A lookup, since the last poll. */
};

neap_schema_registry *neap_schema_registry_create(const neap_job *job, neap_network *network,
                                                  const neap_clock *clock)
{
    neap_schema_registry *registry = neap_alloc(1, sizeof *registry);
    registry->rest = neap_rest_create(job, network, clock);
    registry->clock = clock;
    return registry;
}

static void free_lookup(registry_lookup *lookup)
{
    neap_request_set_clear(&lookup->requests);
    neap_subject_resolver_destroy(lookup->resolver);
    neap_schema_destroy(lookup->schema);
    neap_buffer_free(&lookup->key);
    neap_buffer_free(&lookup->versions);
    free(lookup->subject);
    free(lookup->refusal);
    free(lookup);
}

static void evict(neap_schema_registry *registry, registry_lookup *lookup)
{
    if (lookup->state == NEAP_UNAVAILABLE) {
        DL_DELETE(registry->open, lookup);
        assert(registry->open != lookup);
    } else if (lookup->state == NEAP_NOT_FOUND) {
        DL_DELETE(registry->negative_cache, lookup);
        assert(registry->negative_cache != lookup);
        registry->negative_count--;
    }
    registry_lookup **table = lookup->kind == BY_ID ? &registry->by_id : &registry->by_subject;
    assert(*table);
    HASH_DEL(*table, lookup);
    free_lookup(lookup);
}

void neap_schema_registry_destroy(neap_schema_registry *registry)
{
    if (!registry)
        return;
    registry_lookup *all[] = {registry->by_id, registry->by_subject};
    HASH_CLEAR(hh, registry->by_id);
    HASH_CLEAR(hh, registry->by_subject);
    for (size_t i = 0; i < NEAP_COUNT(all); i++) {
        for (registry_lookup *lookup = all[i], *next; lookup; lookup = next) {
            next = lookup->hh.next;
            free_lookup(lookup);
        }
    }
    neap_rest_destroy(registry->rest);
    neap_buffer_free(&registry->key);
    free(registry);
}

void neap_schema_registry_forget_refusals(neap_schema_registry *registry)
{
    while (registry->negative_cache) {
        assert(registry->negative_cache->state == NEAP_NOT_FOUND);
        evict(registry, registry->negative_cache);
    }
}

void neap_schema_registry_release_subjects(neap_schema_registry *registry)
{
    for (registry_lookup *lookup = registry->open; lookup; lookup = lookup->next)
        lookup->is_released = lookup->kind != BY_ID;
}

static void cancel_released(neap_schema_registry *registry)
{
    for (registry_lookup *lookup = registry->open, *next; lookup; lookup = next) {
        next = lookup->next;
        assert(lookup->state == NEAP_UNAVAILABLE);
        if (lookup->is_released)
            evict(registry, lookup);
    }
}

/* Takes NULL, and gives it for a refusal past its TTL. */
static registry_lookup *unless_expired(neap_schema_registry *registry, registry_lookup *lookup)
{
    if (!lookup || lookup->state != NEAP_NOT_FOUND ||
        neap_clock_monotonic_ms(registry->clock) - lookup->since_ms < NEGATIVE_TTL_MS)
        return lookup;
    evict(registry, lookup);
    return NULL;
}

static registry_lookup *open_lookup(neap_schema_registry *registry, lookup_kind kind)
{
    registry_lookup *lookup = neap_alloc(1, sizeof *lookup);
    *lookup = (registry_lookup){.kind = kind,
                                .state = NEAP_UNAVAILABLE,
                                .since_ms = neap_clock_monotonic_ms(registry->clock),
                                .requests = {.rest = registry->rest}};
    DL_APPEND(registry->open, lookup);
    registry->has_opened = true;
    return lookup;
}

static registry_lookup *open_id(neap_schema_registry *registry, const neap_schema_id *id)
{
    registry_lookup *lookup = open_lookup(registry, BY_ID);
    lookup->id = *id;
    HASH_ADD(hh, registry->by_id, id, sizeof *id, lookup);
    return lookup;
}

static registry_lookup *find_id(const neap_schema_registry *registry, const neap_schema_id *id)
{
    registry_lookup *lookup;
    HASH_FIND(hh, registry->by_id, id, sizeof *id, lookup);
    return lookup;
}

/* `refusal` is NULL if it was found. */
static void close_lookup(neap_schema_registry *registry, registry_lookup *lookup, const char *refusal)
{
    DL_DELETE(registry->open, lookup);
    neap_request_set_clear(&lookup->requests);
    neap_subject_resolver_destroy(lookup->resolver);
    lookup->resolver = NULL;
    lookup->state = refusal ? NEAP_NOT_FOUND : NEAP_FOUND;
    lookup->refusal = refusal ? neap_strdup(refusal) : NULL;
    lookup->since_ms = neap_clock_monotonic_ms(registry->clock);
    registry->has_closed = true;
    if (!refusal)
        return;
    DL_APPEND(registry->negative_cache, lookup);
    if (++registry->negative_count > NEGATIVE_CACHE_LIMIT)
        evict(registry, registry->negative_cache);
}

/* Takes over a schema that came with the result of another lookup. */
static void cache_schema(neap_schema_registry *registry, const neap_schema_id *id, neap_schema *schema)
{
    registry_lookup *lookup = find_id(registry, id);
    if (lookup && lookup->state == NEAP_FOUND) {
        neap_schema_destroy(schema);
        return;
    }
    if (lookup)
        evict(registry, lookup);
    lookup = open_id(registry, id);
    lookup->schema = schema;
    close_lookup(registry, lookup, NULL);
}

static neap_lookup advance_latest(neap_schema_registry *registry, registry_lookup *lookup, neap_error *error)
{
    neap_schema *schema = NULL;
    neap_lookup result =
        neap_subject_latest(&lookup->requests, lookup->subject, lookup->format, &lookup->id, &schema, error);
    if (schema)
        cache_schema(registry, &lookup->id, schema);
    return result;
}

static void advance(neap_schema_registry *registry, registry_lookup *lookup)
{
    neap_request_set *requests = &lookup->requests;
    neap_error error;
    neap_lookup result = NEAP_NOT_FOUND;
    if (lookup->kind == BY_ID)
        result = neap_download_id(requests, &lookup->id, &lookup->schema, &error);
    else if (!*lookup->subject)
        neap_error_set(&error, "a subject's name cannot be empty");
    else if (lookup->kind == LATEST_VERSION)
        result = advance_latest(registry, lookup, &error);
    else if (lookup->kind == ALL_VERSIONS)
        result = neap_subject_list(requests, lookup->subject, &lookup->versions, &error);
    else
        result = neap_subject_resolver_run(lookup->resolver, requests, &lookup->id, &lookup->fit, &error);
    if (result != NEAP_UNAVAILABLE)
        close_lookup(registry, lookup, result == NEAP_FOUND ? NULL : error.message);
}

int64_t neap_schema_registry_poll(neap_schema_registry *registry)
{
    cancel_released(registry);
    /* From the start each time, since one response may close another lookup too. */
    for (registry_lookup *lookup = registry->open; lookup;) {
        bool has_progress = neap_request_set_take_progress(&lookup->requests);
        if (has_progress)
            advance(registry, lookup);
        lookup = has_progress ? registry->open : lookup->next;
    }
    int64_t wake_ms = neap_rest_poll(registry->rest);
    bool has_closed = registry->has_closed;
    registry->has_opened = registry->has_closed = false;
    return has_closed ? NEAP_AT_ONCE : wake_ms;
}

bool neap_schema_registry_needs_poll(const neap_schema_registry *registry)
{
    return registry->has_opened;
}

static inline size_t recent_slot(const neap_schema_id *id)
{
    return (unsigned char)id->bytes[NEAP_ID_PREFIX_SIZE - 1];
}

static inline const registry_lookup *find_recent(const neap_schema_registry *registry,
                                                 const neap_schema_id *id)
{
    const registry_lookup *lookup = registry->recent[recent_slot(id)];
    return lookup && memcmp(&lookup->id, id, sizeof *id) == 0 ? lookup : NULL;
}

__attribute__((noinline)) static neap_lookup fetch_slowly(neap_schema_registry *registry,
                                                          const neap_schema_id *id)
{
    registry_lookup *lookup = unless_expired(registry, find_id(registry, id));
    if (!lookup)
        advance(registry, lookup = open_id(registry, id));
    if (lookup->state == NEAP_FOUND)
        registry->recent[recent_slot(id)] = lookup;
    return lookup->state;
}

neap_lookup neap_schema_registry_fetch(neap_schema_registry *registry, const neap_schema_id *id)
{
    return find_recent(registry, id) ? NEAP_FOUND : fetch_slowly(registry, id);
}

const neap_schema *neap_schema_registry_get(const neap_schema_registry *registry, const neap_schema_id *id,
                                            neap_error *error)
{
    const registry_lookup *lookup = find_recent(registry, id);
    lookup = lookup ? lookup : find_id(registry, id);
    if (lookup && lookup->state == NEAP_FOUND)
        return lookup->schema;
    if (error && lookup && lookup->refusal)
        neap_error_set(error, "%s", lookup->refusal);
    else if (error)
        neap_error_set(error, "schema %s has not come from the registry yet", neap_schema_id_show(id).text);
    return NULL;
}

static uint64_t hash_on(uint64_t hash, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

/* By the schema's text, since a reload may put another schema at the same address. */
static void make_key(neap_buffer *key, lookup_kind kind, const neap_subject_query *query)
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

static const registry_lookup *look_up_subject(neap_schema_registry *registry, lookup_kind kind,
                                              const neap_subject_query *query, neap_error *error)
{
    make_key(&registry->key, kind, query);
    registry_lookup *lookup;
    HASH_FIND(hh, registry->by_subject, registry->key.data, registry->key.size, lookup);
    if (!(lookup = unless_expired(registry, lookup))) {
        lookup = open_lookup(registry, kind);
        make_key(&lookup->key, kind, query);
        lookup->subject = neap_strdup(query->subject);
        lookup->format = query->format;
        lookup->resolver = query->schema ? neap_subject_resolver_create(query, kind == DRY_RUN) : NULL;
        HASH_ADD_KEYPTR(hh, registry->by_subject, lookup->key.data, lookup->key.size, lookup);
        advance(registry, lookup);
    }
    lookup->is_released = false;
    if (error && lookup->refusal)
        neap_error_set(error, "%s", lookup->refusal);
    return lookup;
}

neap_lookup neap_schema_registry_resolve(neap_schema_registry *registry, const neap_subject_query *query,
                                         neap_schema_id *id, neap_error *error)
{
    const registry_lookup *lookup =
        look_up_subject(registry, query->schema ? BY_SCHEMA : LATEST_VERSION, query, error);
    if (lookup->state == NEAP_FOUND)
        *id = lookup->id;
    return lookup->state;
}

neap_lookup neap_schema_registry_dry_run(neap_schema_registry *registry, const neap_subject_query *query,
                                         neap_subject_fit *fit, neap_error *error)
{
    const registry_lookup *lookup = look_up_subject(registry, DRY_RUN, query, error);
    *fit = lookup->fit;
    return lookup->state;
}

neap_lookup neap_schema_registry_list(neap_schema_registry *registry, const char *subject,
                                      const neap_subject_version **versions, size_t *count, neap_error *error)
{
    const registry_lookup *lookup =
        look_up_subject(registry, ALL_VERSIONS, &(neap_subject_query){.subject = subject}, error);
    *versions = (const neap_subject_version *)lookup->versions.data;
    *count = lookup->state == NEAP_FOUND ? lookup->versions.size / sizeof **versions : 0;
    return lookup->state;
}

bool neap_schema_registry_is_stuck(const neap_schema_registry *registry, neap_obstacle *obstacle)
{
    const registry_lookup *oldest = registry->open;
    return oldest && neap_rest_is_stuck(registry->rest) &&
           neap_schema_registry_obstacle(registry, oldest->kind == BY_ID ? &oldest->id : NULL, obstacle);
}

bool neap_schema_registry_obstacle(const neap_schema_registry *registry, const neap_schema_id *id,
                                   neap_obstacle *obstacle)
{
    const registry_lookup *lookup = id ? find_id(registry, id) : registry->open;
    while (!id && lookup && lookup->kind == BY_ID)
        lookup = lookup->next;
    if (!lookup || lookup->state != NEAP_UNAVAILABLE)
        return false;
    neap_buffer text = {0};
    if (id) {
        neap_buffer_printf(&text, "schema %s from ", neap_schema_id_show(id).text);
    } else {
        neap_buffer_printf(&text, "subject '");
        neap_response_quote(&text, lookup->subject);
        neap_buffer_printf(&text, "' from ");
    }
    neap_request_set_explain(&lookup->requests, &text);
    *obstacle = (neap_obstacle){.cause = NEAP_WAIT_SCHEMA_REGISTRY,
                                .waited_ms = neap_clock_monotonic_ms(registry->clock) - lookup->since_ms};
    (void)snprintf(obstacle->detail, sizeof obstacle->detail, "%s", text.data);
    obstacle->detail[neap_utf8_prefix(neap_bytes_of(obstacle->detail))] = '\0';
    neap_buffer_free(&text);
    return true;
}
