#include "subject.h"

#include <stdlib.h>

#include "download.h"

#define VERSION_LIMIT 1000
#define VERSIONS_AHEAD 8

#define refuse(...) (neap_error_set(__VA_ARGS__), NEAP_NOT_FOUND)

/* The job's schema is looked for first. If it is to be registered, each file that it refers to is then found
 * or registered, under its name as the subject, and at last the schema itself. */
struct neap_subject_resolver {
    char *subject;
    const neap_schema_format *format;
    neap_schema_source source;
    bool registers, is_dry_run;
    bool is_absent;
    json_t *versions; /* From name to version, of the files that are in the registry. */
    size_t file;      /* The first that is not known to be. */
    /* Of the current file. */
    bool is_missing;
    size_t compared_count;
    neap_schema *parsed;
};

/* What one run of a resolver knows of the current file. */
typedef struct {
    neap_subject_resolver *resolver;
    neap_request_set *requests;
    size_t file;
    const char *subject;
    json_t *body; /* NULL while the versions of its references are unknown. */
    neap_error *error;
} file_context;

static void copy_file(neap_schema_source *source, const neap_schema_file *file)
{
    neap_schema_source_add(source, file->name, neap_bytes_of(file->text),
                           (const char *const *)file->references, file->reference_count);
}

neap_subject_resolver *neap_subject_resolver_create(const neap_subject_query *query, bool is_dry_run)
{
    neap_subject_resolver *resolver = neap_alloc(1, sizeof *resolver);
    *resolver =
        (neap_subject_resolver){neap_strdup(query->subject), query->format, .registers = query->registers,
                                .is_dry_run = is_dry_run, .versions = json_object()};
    for (size_t i = 0; i < query->schema->source.count; i++)
        copy_file(&resolver->source, &query->schema->source.files[i]);
    return resolver;
}

static void reset_file(neap_subject_resolver *resolver)
{
    neap_schema_destroy(resolver->parsed);
    resolver->parsed = NULL;
    resolver->compared_count = 0;
    resolver->is_missing = false;
}

void neap_subject_resolver_destroy(neap_subject_resolver *resolver)
{
    if (!resolver)
        return;
    reset_file(resolver);
    neap_schema_source_free(&resolver->source);
    json_decref(resolver->versions);
    free(resolver->subject);
    free(resolver);
}

static neap_schema_id id_in(const json_t *response)
{
    return neap_schema_id_of_number((uint32_t)neap_integer_member(response, "id"));
}

/* Its producers are meant to encrypt, and its consumers trust that they have. */
static neap_lookup refuse_if_encrypted(const char *subject, const json_t *response, neap_error *error)
{
    json_t *rule_set = json_object_get(response, "ruleSet");
    for (void *at = json_object_iter(rule_set); at; at = json_object_iter_next(rule_set, at)) {
        for (size_t i = 0; i < json_array_size(json_object_iter_value(at)); i++) {
            const json_t *rule = json_array_get(json_object_iter_value(at), i);
            if (neap_bytes_start_with(neap_bytes_of(neap_text_member(rule, "type")), "ENCRYPT") &&
                !json_is_true(json_object_get(rule, "disabled")))
                return refuse(error, "subject '%s' has a rule to encrypt its data, which Neap cannot follow",
                              subject);
        }
    }
    return NEAP_FOUND;
}

static json_t *body_for(const neap_subject_resolver *resolver, const neap_schema_file *file)
{
    json_t *references = json_array();
    for (size_t i = 0; i < file->reference_count; i++) {
        const char *name = file->references[i];
        json_t *version = json_object_get(resolver->versions, name);
        if (!version) {
            json_decref(references);
            return NULL;
        }
        json_array_append_new(references,
                              json_pack("{ss ss sO}", "name", name, "subject", name, "version", version));
    }
    return json_pack("{ss ss so}", "schema", file->text, "schemaType", resolver->format->registry_name,
                     "references", references);
}

/* Some registries know a schema by its text alone, whatever versions it refers to. */
static bool has_same_references(const json_t *response, const json_t *body)
{
    const json_t *theirs = json_object_get(response, "references"),
                 *ours = json_object_get(body, "references");
    return json_array_size(theirs) + json_array_size(ours) == 0 || json_equal(theirs, ours);
}

/* The file as a schema of its own, with only what it refers to. */
static neap_schema *parse_file(const neap_subject_resolver *resolver, size_t last, neap_error *error)
{
    const neap_schema_file *files = resolver->source.files;
    json_t *needed = json_pack("{sb}", files[last].name, true);
    for (size_t i = last + 1; i-- > 0;)
        for (size_t j = 0;
             (i == last || json_object_get(needed, files[i].name)) && j < files[i].reference_count; j++)
            json_object_set_new(needed, files[i].references[j], json_true());
    neap_schema_source source = {0};
    for (size_t i = 0; i <= last; i++)
        if (i == last || json_object_get(needed, files[i].name))
            copy_file(&source, &files[i]);
    json_decref(needed);
    return neap_schema_parse(resolver->format, &source, error);
}

/* NEAP_FOUND if the schema in `response` is equivalent to the file. */
static neap_lookup compare(const file_context *at, const neap_schema_id *id, const json_t *response)
{
    neap_subject_resolver *resolver = at->resolver;
    neap_schema *theirs;
    neap_lookup result = neap_download_references(at->requests, id, response, &theirs, at->error);
    if (result != NEAP_FOUND)
        return result;
    if (!resolver->parsed)
        resolver->parsed = parse_file(resolver, at->file, at->error);
    bool same = resolver->parsed && theirs->format == resolver->format &&
                resolver->format->is_equivalent(resolver->parsed, theirs);
    neap_schema_destroy(theirs);
    return same ? NEAP_FOUND : NEAP_NOT_FOUND;
}

static const neap_response *fetch_versions(neap_request_set *requests, const char *subject,
                                           bool bypasses_cache)
{
    return neap_request_set_fetch(requests, &(neap_rest_request){NEAP_REQUEST_VERSIONS, "/subjects/", subject,
                                                                 "/versions", NULL, bypasses_cache});
}

static const neap_response *fetch_newest(const file_context *at, const json_t *versions, size_t place)
{
    const json_t *version = json_array_get(versions, json_array_size(versions) - 1 - place);
    return neap_download_version(at->requests, at->subject, json_integer_value(version), false);
}

/* By the registry's lookup of the text, or else among the subject's versions, the newest first. */
static neap_lookup find(const file_context *at, bool bypasses_cache, const json_t **found)
{
    if (at->body) {
        const neap_response *response = neap_request_set_fetch(
            at->requests, &(neap_rest_request){NEAP_REQUEST_BY_TEXT, "/subjects/", at->subject, NULL,
                                               at->body, bypasses_cache});
        if (!response)
            return NEAP_UNAVAILABLE;
        if ((*found = response->json) && has_same_references(*found, at->body))
            return NEAP_FOUND;
    }
    const neap_response *list = fetch_versions(at->requests, at->subject, bypasses_cache);
    if (!list)
        return NEAP_UNAVAILABLE;
    size_t count = json_array_size(list->json) < VERSION_LIMIT ? json_array_size(list->json) : VERSION_LIMIT;
    for (size_t *place = &at->resolver->compared_count; *place < count; ++*place) {
        const neap_response *response = fetch_newest(at, list->json, *place);
        for (size_t ahead = 1; *place > 0 && ahead < VERSIONS_AHEAD && *place + ahead < count; ahead++)
            (void)fetch_newest(at, list->json, *place + ahead);
        if (!response)
            return NEAP_UNAVAILABLE;
        neap_schema_id id = id_in(*found = response->json);
        neap_lookup result = *found ? compare(at, &id, *found) : NEAP_NOT_FOUND;
        if (result != NEAP_NOT_FOUND)
            return result;
    }
    at->resolver->compared_count = 0;
    return NEAP_NOT_FOUND;
}

static neap_lookup refuse_rejected(const file_context *at, const char *verb, const char *reason)
{
    return refuse(at->error,
                  "the registry %s %s under subject '%s' (%s); change the schema, or the subject's "
                  "compatibility level",
                  verb, at->resolver->source.files[at->file].name, at->subject, reason);
}

static neap_lookup register_file(const file_context *at, const json_t **registered)
{
    const char *name = at->resolver->source.files[at->file].name;
    if (!at->body)
        return refuse(at->error, "%s cannot be sent to the registry, since it is not UTF-8", name);
    const neap_response *response =
        neap_request_set_fetch(at->requests, &(neap_rest_request){NEAP_REQUEST_REGISTER, "/subjects/",
                                                                  at->subject, "/versions", at->body, 0});
    if (!response)
        return NEAP_UNAVAILABLE;
    if (response->outcome != NEAP_RESPONSE_OK)
        return refuse_rejected(at, "refuses", response->message);
    *registered = response->json;
    if (has_same_references(NULL, at->body))
        return NEAP_FOUND;

    neap_schema_id id = id_in(*registered);
    neap_schema_id_text shown = neap_schema_id_show(&id);
    response = neap_request_set_fetch(
        at->requests, &(neap_rest_request){NEAP_REQUEST_SCHEMA, "/schemas/ids/", .subject = shown.text});
    if (!response)
        return NEAP_UNAVAILABLE;
    if (!response->json)
        return refuse(at->error, "the registry took %s as schema %s, and now has none such", name,
                      shown.text);
    neap_lookup result =
        has_same_references(response->json, at->body) ? NEAP_FOUND : compare(at, &id, response->json);
    if (result != NEAP_NOT_FOUND)
        return result;
    return refuse(at->error,
                  "the registry takes %s for its schema %s, which has the same text but refers to other "
                  "schemas; change the text too, if only in a comment or a doc",
                  name, shown.text);
}

/* NEAP_FOUND if the registry would take the file. */
static neap_lookup check_compatibility(const file_context *at)
{
    neap_rest_request request = {NEAP_REQUEST_COMPATIBILITY, "/compatibility/subjects/", at->subject,
                                 "/versions?verbose=true", .body = at->body};
    const neap_response *response = fetch_versions(at->requests, at->subject, false);
    if (response && response->outcome == NEAP_RESPONSE_OK)
        response = neap_request_set_fetch(at->requests, &request);
    if (response && response->outcome == NEAP_RESPONSE_UNSUPPORTED) {
        request.kind = NEAP_REQUEST_COMPATIBILITY_LATEST;
        request.after = "/versions/latest?verbose=true";
        response = neap_request_set_fetch(at->requests, &request);
    }
    if (!response)
        return NEAP_UNAVAILABLE;
    if (response->outcome == NEAP_RESPONSE_NOT_FOUND ||
        json_is_true(json_object_get(response->json, "is_compatible")))
        return NEAP_FOUND;
    const char *first = json_string_value(json_array_get(json_object_get(response->json, "messages"), 0));
    neap_buffer reason = {0};
    neap_response_quote(&reason, response->message ? response->message
                                 : first           ? first
                                                   : "it is not compatible");
    neap_lookup result = refuse_rejected(at, "would refuse", reason.data);
    neap_buffer_free(&reason);
    return result;
}

/* Finds or registers a file that the schema refers to. A dry run leaves one that is missing without a
 * version. */
static neap_lookup resolve_reference(const file_context *at)
{
    neap_subject_resolver *resolver = at->resolver;
    const json_t *found = NULL;
    neap_lookup result = resolver->is_missing ? NEAP_NOT_FOUND : find(at, false, &found);
    resolver->is_missing = result == NEAP_NOT_FOUND;
    if (resolver->is_missing && resolver->is_dry_run)
        return at->body ? check_compatibility(at) : NEAP_FOUND;
    if (resolver->is_missing && (result = register_file(at, &found)) == NEAP_FOUND &&
        (result = find(at, true, &found)) == NEAP_NOT_FOUND)
        return refuse(at->error, "the registry took %s, but its subject has no such version", at->subject);
    if (result == NEAP_FOUND)
        json_object_set(resolver->versions, at->subject, json_object_get(found, "version"));
    return result;
}

static void select_file(file_context *at, size_t file)
{
    const neap_schema_source *source = &at->resolver->source;
    json_decref(at->body);
    at->file = file;
    at->subject = file + 1 == source->count ? at->resolver->subject : source->files[file].name;
    at->body = body_for(at->resolver, &source->files[file]);
}

static neap_lookup run(file_context *at, const json_t **found, neap_subject_fit *fit)
{
    neap_subject_resolver *resolver = at->resolver;
    size_t own = resolver->source.count - 1;
    neap_lookup result;
    if (!resolver->is_absent) {
        select_file(at, own);
        if ((result = find(at, false, found)) != NEAP_NOT_FOUND)
            return result;
        if (!resolver->registers)
            return refuse(at->error,
                          "subject '%s' in the registry has no version that is %s; register it, or give the "
                          "serde register = true",
                          at->subject, resolver->source.files[own].name);
        resolver->is_absent = true;
        reset_file(resolver);
    }
    for (; resolver->file < own; resolver->file++) {
        select_file(at, resolver->file);
        if ((result = resolve_reference(at)) != NEAP_FOUND)
            return result;
        reset_file(resolver);
    }
    select_file(at, own);
    if (!resolver->is_dry_run)
        return register_file(at, found);
    *found = NULL;
    const neap_response *list = fetch_versions(at->requests, at->subject, false);
    *fit = at->body || (list && !list->json) ? NEAP_FIT_ACCEPTABLE : NEAP_FIT_UNKNOWN;
    return at->body ? check_compatibility(at) : NEAP_FOUND;
}

neap_lookup neap_subject_resolver_run(neap_subject_resolver *resolver, neap_request_set *requests,
                                      neap_schema_id *id, neap_subject_fit *fit, neap_error *error)
{
    file_context at = {resolver, requests, .error = error};
    const json_t *found = NULL;
    *fit = NEAP_FIT_PRESENT;
    neap_lookup result = run(&at, &found, fit);
    json_decref(at.body);
    if (result != NEAP_FOUND || !found)
        return result;
    *id = id_in(found);
    if (resolver->is_absent)
        neap_log(NEAP_LOG_INFO, "Registered %s under subject '%s', as schema %s",
                 resolver->source.files[at.file].name, resolver->subject, neap_schema_id_show(id).text);
    return refuse_if_encrypted(resolver->subject, found, error);
}

neap_lookup neap_subject_latest(neap_request_set *requests, const char *subject,
                                const neap_schema_format *format, neap_schema_id *id, neap_schema **schema,
                                neap_error *error)
{
    const neap_response *response = neap_download_version(requests, subject, -1, false);
    if (!response)
        return NEAP_UNAVAILABLE;
    if (!response->json)
        return refuse(error,
                      "the registry has no subject '%s'; register a schema under it, or give the serde a "
                      "schema and register = true",
                      subject);
    *id = id_in(response->json);
    neap_lookup result = refuse_if_encrypted(subject, response->json, error);
    if (result == NEAP_FOUND)
        result = neap_download_references(requests, id, response->json, schema, error);
    if (result == NEAP_FOUND && (*schema)->format != format)
        return refuse(error, "the latest version of subject '%s' is for neap.%s, not neap.%s", subject,
                      (*schema)->format->name, format->name);
    return result;
}

neap_lookup neap_subject_list(neap_request_set *requests, const char *subject, neap_buffer *versions,
                              neap_error *error)
{
    const neap_response *list = fetch_versions(requests, subject, false);
    if (!list)
        return NEAP_UNAVAILABLE;
    if (!list->json)
        return refuse(error, "the registry has no subject '%s'", subject);
    if (json_array_size(list->json) > VERSION_LIMIT)
        return refuse(error, "subject '%s' has more than %d versions", subject, VERSION_LIMIT);
    bool waits = false;
    versions->size = 0;
    for (size_t i = 0; i < json_array_size(list->json); i++) {
        json_int_t number = json_integer_value(json_array_get(list->json, i));
        const neap_response *response = neap_download_version(requests, subject, number, false);
        waits |= !response;
        if (response && response->json)
            neap_buffer_append(versions, &(neap_subject_version){(int32_t)number, id_in(response->json)},
                               sizeof(neap_subject_version));
    }
    return waits ? NEAP_UNAVAILABLE : NEAP_FOUND;
}
