#include "subject.h"

#include <stdlib.h>

#include "download.h"

#define VERSION_LIMIT 1000
#define VERSIONS_AHEAD 8

#define refuse(...) (neap_error_set(__VA_ARGS__), NEAP_NOT_FOUND)

/* The job's schema is looked for first. If it is to be registered, each file that it refers to is then found
 * or registered, under its name as the subject, and at last the schema itself. */
struct neap_subject_search {
    char *subject;
    const neap_schema_format *format;
    neap_schema_source source;
    bool registers, is_dry_run;
    bool is_absent;
    json_t *versions; /* From name to version, of the files that are in the registry. */
    size_t file;      /* The first that is not known to be. */
    /* Of the file in hand. */
    bool is_missing;
    size_t compared_count;
    neap_schema *parsed;
};

/* One run of a search, at one file. */
typedef struct {
    neap_subject_search *search;
    neap_inquiry *inquiry;
    size_t file;
    const char *subject;
    json_t *body; /* NULL while the versions of its references are unknown. */
    neap_error *error;
} attempt;

static void copy_file(neap_schema_source *source, const neap_schema_file *file)
{
    neap_schema_source_add(source, file->name, neap_bytes_of(file->text),
                           (const char *const *)file->references, file->reference_count);
}

neap_subject_search *neap_subject_search_create(const neap_subject_query *query, bool is_dry_run)
{
    neap_subject_search *search = neap_alloc(1, sizeof *search);
    *search = (neap_subject_search){neap_strdup(query->subject), query->format, .registers = query->registers,
                                    .is_dry_run = is_dry_run, .versions = json_object()};
    for (size_t i = 0; i < query->schema->source.count; i++)
        copy_file(&search->source, &query->schema->source.files[i]);
    return search;
}

static void put_file_down(neap_subject_search *search)
{
    neap_schema_destroy(search->parsed);
    search->parsed = NULL;
    search->compared_count = 0;
    search->is_missing = false;
}

void neap_subject_search_destroy(neap_subject_search *search)
{
    if (!search)
        return;
    put_file_down(search);
    neap_schema_source_free(&search->source);
    json_decref(search->versions);
    free(search->subject);
    free(search);
}

static neap_schema_id id_in(const json_t *answer)
{
    return neap_schema_id_of_number((uint32_t)neap_integer_member(answer, "id"));
}

/* Its producers are meant to encrypt, and its consumers trust that they have. */
static neap_lookup refuse_if_encrypted(const char *subject, const json_t *answer, neap_error *error)
{
    json_t *rule_set = json_object_get(answer, "ruleSet");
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

static json_t *body_for(const neap_subject_search *search, const neap_schema_file *file)
{
    json_t *references = json_array();
    for (size_t i = 0; i < file->reference_count; i++) {
        const char *name = file->references[i];
        json_t *version = json_object_get(search->versions, name);
        if (!version) {
            json_decref(references);
            return NULL;
        }
        json_array_append_new(references,
                              json_pack("{ss ss sO}", "name", name, "subject", name, "version", version));
    }
    return json_pack("{ss ss so}", "schema", file->text, "schemaType", search->format->registry_name,
                     "references", references);
}

/* Some registries know a schema by its text alone, whatever versions it refers to. */
static bool has_same_references(const json_t *answer, const json_t *body)
{
    const json_t *theirs = json_object_get(answer, "references"), *ours = json_object_get(body, "references");
    return json_array_size(theirs) + json_array_size(ours) == 0 || json_equal(theirs, ours);
}

/* The file as a schema of its own, with only what it refers to. */
static neap_schema *parse_file(const neap_subject_search *search, size_t last, neap_error *error)
{
    const neap_schema_file *files = search->source.files;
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
    return neap_schema_parse(search->format, &source, error);
}

/* NEAP_FOUND if the schema in `answer` is equivalent to the file. */
static neap_lookup compare(const attempt *at, const neap_schema_id *id, const json_t *answer)
{
    neap_subject_search *search = at->search;
    neap_schema *theirs;
    neap_lookup result = neap_download_rest(at->inquiry, id, answer, &theirs, at->error);
    if (result != NEAP_FOUND)
        return result;
    if (!search->parsed)
        search->parsed = parse_file(search, at->file, at->error);
    bool same = search->parsed && theirs->format == search->format &&
                search->format->is_equivalent(search->parsed, theirs);
    neap_schema_destroy(theirs);
    return same ? NEAP_FOUND : NEAP_NOT_FOUND;
}

static const neap_answer *ask_versions(neap_inquiry *inquiry, const char *subject, bool is_afresh)
{
    return neap_inquiry_ask(inquiry, &(neap_rest_request){NEAP_ASK_VERSIONS, "/subjects/", subject,
                                                          "/versions", NULL, is_afresh});
}

static const neap_answer *ask_newest(const attempt *at, const json_t *versions, size_t place)
{
    const json_t *version = json_array_get(versions, json_array_size(versions) - 1 - place);
    return neap_download_version(at->inquiry, at->subject, json_integer_value(version), false);
}

/* By the registry's lookup of the text, or else among the subject's versions, the newest first. */
static neap_lookup find(const attempt *at, bool is_afresh, const json_t **found)
{
    if (at->body) {
        const neap_answer *answer =
            neap_inquiry_ask(at->inquiry, &(neap_rest_request){NEAP_ASK_LOOKUP, "/subjects/", at->subject,
                                                               NULL, at->body, is_afresh});
        if (!answer)
            return NEAP_UNAVAILABLE;
        if ((*found = answer->json) && has_same_references(*found, at->body))
            return NEAP_FOUND;
    }
    const neap_answer *list = ask_versions(at->inquiry, at->subject, is_afresh);
    if (!list)
        return NEAP_UNAVAILABLE;
    size_t count = json_array_size(list->json) < VERSION_LIMIT ? json_array_size(list->json) : VERSION_LIMIT;
    for (size_t *place = &at->search->compared_count; *place < count; ++*place) {
        const neap_answer *answer = ask_newest(at, list->json, *place);
        for (size_t ahead = 1; *place > 0 && ahead < VERSIONS_AHEAD && *place + ahead < count; ahead++)
            (void)ask_newest(at, list->json, *place + ahead);
        if (!answer)
            return NEAP_UNAVAILABLE;
        neap_schema_id id = id_in(*found = answer->json);
        neap_lookup result = *found ? compare(at, &id, *found) : NEAP_NOT_FOUND;
        if (result != NEAP_NOT_FOUND)
            return result;
    }
    at->search->compared_count = 0;
    return NEAP_NOT_FOUND;
}

static neap_lookup refuse_rejected(const attempt *at, const char *verb, const char *reason)
{
    return refuse(at->error,
                  "the registry %s %s under subject '%s' (%s); change the schema, or the subject's "
                  "compatibility level",
                  verb, at->search->source.files[at->file].name, at->subject, reason);
}

static neap_lookup register_file(const attempt *at, const json_t **registered)
{
    const char *name = at->search->source.files[at->file].name;
    if (!at->body)
        return refuse(at->error, "%s cannot be sent to the registry, since it is not UTF-8", name);
    const neap_answer *answer =
        neap_inquiry_ask(at->inquiry, &(neap_rest_request){NEAP_ASK_REGISTER, "/subjects/", at->subject,
                                                           "/versions", at->body, 0});
    if (!answer)
        return NEAP_UNAVAILABLE;
    if (answer->verdict != NEAP_ANSWER_GIVEN)
        return refuse_rejected(at, "refuses", answer->message);
    *registered = answer->json;
    if (has_same_references(NULL, at->body))
        return NEAP_FOUND;

    neap_schema_id id = id_in(*registered);
    neap_schema_id_text shown = neap_schema_id_show(&id);
    answer = neap_inquiry_ask(at->inquiry,
                              &(neap_rest_request){NEAP_ASK_SCHEMA, "/schemas/ids/", .subject = shown.text});
    if (!answer)
        return NEAP_UNAVAILABLE;
    if (!answer->json)
        return refuse(at->error, "the registry took %s as schema %s, and now has none such", name,
                      shown.text);
    neap_lookup result =
        has_same_references(answer->json, at->body) ? NEAP_FOUND : compare(at, &id, answer->json);
    if (result != NEAP_NOT_FOUND)
        return result;
    return refuse(at->error,
                  "the registry takes %s for its schema %s, which has the same text but refers to other "
                  "schemas; change the text too, if only in a comment or a doc",
                  name, shown.text);
}

/* NEAP_FOUND if the registry would take the file. */
static neap_lookup try_file(const attempt *at)
{
    neap_rest_request request = {NEAP_ASK_FITS_ALL, "/compatibility/subjects/", at->subject,
                                 "/versions?verbose=true", .body = at->body};
    const neap_answer *answer = ask_versions(at->inquiry, at->subject, false);
    if (answer && answer->verdict == NEAP_ANSWER_GIVEN)
        answer = neap_inquiry_ask(at->inquiry, &request);
    if (answer && answer->verdict == NEAP_ANSWER_UNSUPPORTED) {
        request.kind = NEAP_ASK_FITS_LATEST;
        request.after = "/versions/latest?verbose=true";
        answer = neap_inquiry_ask(at->inquiry, &request);
    }
    if (!answer)
        return NEAP_UNAVAILABLE;
    if (answer->verdict == NEAP_ANSWER_MISSING ||
        json_is_true(json_object_get(answer->json, "is_compatible")))
        return NEAP_FOUND;
    const char *first = json_string_value(json_array_get(json_object_get(answer->json, "messages"), 0));
    neap_buffer reason = {0};
    neap_answer_quote(&reason, answer->message ? answer->message : first ? first : "it is not compatible");
    neap_lookup result = refuse_rejected(at, "would refuse", reason.data);
    neap_buffer_free(&reason);
    return result;
}

/* Sees to a file that the schema refers to. A dry run leaves one that is missing without a version. */
static neap_lookup place_reference(const attempt *at)
{
    neap_subject_search *search = at->search;
    const json_t *found = NULL;
    neap_lookup result = search->is_missing ? NEAP_NOT_FOUND : find(at, false, &found);
    search->is_missing = result == NEAP_NOT_FOUND;
    if (search->is_missing && search->is_dry_run)
        return at->body ? try_file(at) : NEAP_FOUND;
    if (search->is_missing && (result = register_file(at, &found)) == NEAP_FOUND &&
        (result = find(at, true, &found)) == NEAP_NOT_FOUND)
        return refuse(at->error, "the registry took %s, but its subject has no such version", at->subject);
    if (result == NEAP_FOUND)
        json_object_set(search->versions, at->subject, json_object_get(found, "version"));
    return result;
}

static void take_up(attempt *at, size_t file)
{
    const neap_schema_source *source = &at->search->source;
    json_decref(at->body);
    at->file = file;
    at->subject = file + 1 == source->count ? at->search->subject : source->files[file].name;
    at->body = body_for(at->search, &source->files[file]);
}

static neap_lookup run(attempt *at, const json_t **found, neap_subject_fit *fit)
{
    neap_subject_search *search = at->search;
    size_t own = search->source.count - 1;
    neap_lookup result;
    if (!search->is_absent) {
        take_up(at, own);
        if ((result = find(at, false, found)) != NEAP_NOT_FOUND)
            return result;
        if (!search->registers)
            return refuse(at->error,
                          "subject '%s' in the registry has no version that is %s; register it, or give the "
                          "serde register = true",
                          at->subject, search->source.files[own].name);
        search->is_absent = true;
        put_file_down(search);
    }
    for (; search->file < own; search->file++) {
        take_up(at, search->file);
        if ((result = place_reference(at)) != NEAP_FOUND)
            return result;
        put_file_down(search);
    }
    take_up(at, own);
    if (!search->is_dry_run)
        return register_file(at, found);
    *found = NULL;
    const neap_answer *list = ask_versions(at->inquiry, at->subject, false);
    *fit = at->body || (list && !list->json) ? NEAP_FIT_ACCEPTABLE : NEAP_FIT_UNKNOWN;
    return at->body ? try_file(at) : NEAP_FOUND;
}

neap_lookup neap_subject_search_run(neap_subject_search *search, neap_inquiry *inquiry, neap_schema_id *id,
                                    neap_subject_fit *fit, neap_error *error)
{
    attempt at = {search, inquiry, .error = error};
    const json_t *found = NULL;
    *fit = NEAP_FIT_PRESENT;
    neap_lookup result = run(&at, &found, fit);
    json_decref(at.body);
    if (result != NEAP_FOUND || !found)
        return result;
    *id = id_in(found);
    if (search->is_absent)
        neap_log(NEAP_LOG_INFO, "Registered %s under subject '%s', as schema %s",
                 search->source.files[at.file].name, search->subject, neap_schema_id_show(id).text);
    return refuse_if_encrypted(search->subject, found, error);
}

neap_lookup neap_subject_latest(neap_inquiry *inquiry, const char *subject, const neap_schema_format *format,
                                neap_schema_id *id, neap_schema **schema, neap_error *error)
{
    const neap_answer *answer = neap_download_version(inquiry, subject, -1, false);
    if (!answer)
        return NEAP_UNAVAILABLE;
    if (!answer->json)
        return refuse(error,
                      "the registry has no subject '%s'; register a schema under it, or give the serde a "
                      "schema and register = true",
                      subject);
    *id = id_in(answer->json);
    neap_lookup result = refuse_if_encrypted(subject, answer->json, error);
    if (result == NEAP_FOUND)
        result = neap_download_rest(inquiry, id, answer->json, schema, error);
    if (result == NEAP_FOUND && (*schema)->format != format)
        return refuse(error, "the latest version of subject '%s' is for neap.%s, not neap.%s", subject,
                      (*schema)->format->name, format->name);
    return result;
}

neap_lookup neap_subject_list(neap_inquiry *inquiry, const char *subject, neap_buffer *versions,
                              neap_error *error)
{
    const neap_answer *list = ask_versions(inquiry, subject, false);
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
        const neap_answer *answer = neap_download_version(inquiry, subject, number, false);
        waits |= !answer;
        if (answer && answer->json)
            neap_buffer_append(versions, &(neap_subject_version){(int32_t)number, id_in(answer->json)},
                               sizeof(neap_subject_version));
    }
    return waits ? NEAP_UNAVAILABLE : NEAP_FOUND;
}
