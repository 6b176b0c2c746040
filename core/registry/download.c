#include "download.h"

#include <stdio.h>
#include <stdlib.h>

#define DEPTH_LIMIT 100
#define REFERENCE_LIMIT 20000 /* Counting each mention. */
#define SIZE_LIMIT_MIB 32

/* Goes through the references depth first. The first of each name counts, as it does in the registry. */
typedef struct {
    neap_request_set *requests;
    json_t *met;   /* From name to whether all that it refers to has been met. */
    json_t *files; /* From name to response, in the order of a source. */
    size_t reference_count, size;
    bool waits;
    neap_error *error;
} walk;

const neap_response *neap_download_version(neap_request_set *requests, const char *subject,
                                           json_int_t version, bool even_if_deleted)
{
    char path[64] = "/versions/latest";
    if (version >= 0)
        (void)snprintf(path, sizeof path, "/versions/%d%s", (int)version,
                       even_if_deleted ? "?deleted=true" : "");
    return neap_request_set_fetch(
        requests, &(neap_rest_request){NEAP_REQUEST_VERSION, "/subjects/", subject, path, 0, 0});
}

static bool visit(walk *state, const json_t *response, int depth);

static bool follow(walk *state, const json_t *reference, int depth)
{
    const char *name = neap_text_member(reference, "name"), *subject = neap_text_member(reference, "subject");
    json_int_t version = neap_integer_member(reference, "version");
    const json_t *met = json_object_get(state->met, name);
    if (++state->reference_count > REFERENCE_LIMIT)
        return neap_fail(state->error, "it has more than %d references in all", REFERENCE_LIMIT);
    if (met)
        return json_is_true(met) || neap_fail(state->error, "its reference '%s' refers to itself", name);
    if (json_object_size(state->met) + 1 >= NEAP_SCHEMA_FILE_LIMIT)
        return neap_fail(state->error, "it is made of more than %d schemas", NEAP_SCHEMA_FILE_LIMIT);
    if (depth >= DEPTH_LIMIT)
        return neap_fail(state->error, "its references are nested more than %d deep", DEPTH_LIMIT);
    if (!*subject)
        return neap_fail(state->error, "its reference '%s' names no subject", name);

    const neap_response *response = neap_download_version(state->requests, subject, version, true);
    state->waits |= !response;
    json_object_set_new(state->met, name, json_boolean(!response));
    if (!response)
        return true;
    if (response->outcome != NEAP_RESPONSE_OK)
        return neap_fail(state->error,
                         "its reference '%s' is to version %d of subject '%s', which is not there", name,
                         (int)version, subject);
    if ((state->size += response->size) > SIZE_LIMIT_MIB * NEAP_MIB)
        return neap_fail(state->error, "its references are larger than %d MiB", SIZE_LIMIT_MIB);
    if (!visit(state, response->json, depth + 1))
        return false;
    json_object_set_new(state->met, name, json_true());
    json_object_set(state->files, name, response->json);
    return true;
}

static bool visit(walk *state, const json_t *response, int depth)
{
    const json_t *text = json_object_get(response, "schema"),
                 *references = json_object_get(response, "references");
    if (strlen(json_string_value(text)) < json_string_length(text))
        return neap_fail(state->error, "its text has a zero byte");
    for (size_t i = 0; i < json_array_size(references); i++)
        if (!follow(state, json_array_get(references, i), depth))
            return false;
    return true;
}

static void add_file(neap_schema_source *source, const char *name, const json_t *response)
{
    const json_t *references = json_object_get(response, "references");
    size_t count = json_array_size(references);
    const char **names = (const char **)neap_alloc(count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = neap_text_member(json_array_get(references, i), "name");
    neap_schema_source_add(source, name, neap_bytes_of(neap_text_member(response, "schema")), names, count);
    free((void *)names);
}

static neap_schema *parse(const walk *state, const char *name, const json_t *response)
{
    const char *type = neap_text_member(response, "schemaType");
    const neap_schema_format *format =
        type && *type ? neap_schema_format_in_registry(type) : &neap_avro_format;
    if (!format) {
        neap_error_set(state->error, "its type is '%s', which Neap does not read", type);
        return NULL;
    }
    neap_schema_source source = {0};
    for (void *at = json_object_iter(state->files); at; at = json_object_iter_next(state->files, at))
        add_file(&source, json_object_iter_key(at), json_object_iter_value(at));
    add_file(&source, name, response);
    return neap_schema_parse(format, &source, state->error);
}

neap_lookup neap_download_references(neap_request_set *requests, const neap_schema_id *id,
                                     const json_t *response, neap_schema **schema, neap_error *error)
{
    char name[64];
    (void)snprintf(name, sizeof name, "schema %s", neap_schema_id_show(id).text);
    walk state = {requests, json_pack("{sb}", name, false), json_object(), .error = error};
    /* A fault counts only if all before it is known, so that the order of the replies changes nothing. */
    *schema = visit(&state, response, 0) && !state.waits ? parse(&state, name, response) : NULL;
    json_decref(state.met);
    json_decref(state.files);
    if (state.waits || *schema)
        return state.waits ? NEAP_UNAVAILABLE : NEAP_FOUND;
    neap_buffer reason = {0};
    neap_response_quote(&reason, error->message);
    neap_error_set(error, "the registry's %s cannot be used: %s", name, reason.data);
    neap_buffer_free(&reason);
    return NEAP_NOT_FOUND;
}

neap_lookup neap_download_id(neap_request_set *requests, const neap_schema_id *id, neap_schema **schema,
                             neap_error *error)
{
    neap_schema_id_text shown = neap_schema_id_show(id);
    neap_rest_request request = {NEAP_REQUEST_SCHEMA, "/schemas/ids/", .subject = shown.text};
    if (neap_schema_id_is_guid(id)) {
        request = (neap_rest_request){NEAP_REQUEST_GUID, "/schemas/guids/", .subject = shown.text};
    } else if (id->bytes[1] & 0x80) {
        /* The registry would take it for a wrong path. */
        neap_error_set(error, "the registry has no schema %s: its ids end at %d", shown.text, INT32_MAX);
        return NEAP_NOT_FOUND;
    }
    const neap_response *response = neap_request_set_fetch(requests, &request);
    if (response && response->outcome == NEAP_RESPONSE_UNSUPPORTED) {
        /* A URL with a wrong path gives the same. So ask again, once it has answered as a registry. */
        request.bypasses_cache = true;
        neap_rest_request proof = {NEAP_REQUEST_SCHEMA_TYPES, .before = "/schemas/types"};
        response =
            neap_request_set_fetch(requests, &proof) ? neap_request_set_fetch(requests, &request) : NULL;
    }
    if (!response)
        return NEAP_UNAVAILABLE;
    if (response->outcome == NEAP_RESPONSE_OK)
        return neap_download_references(requests, id, response->json, schema, error);
    neap_error_set(error, "the registry has no schema %s%s", shown.text,
                   response->outcome == NEAP_RESPONSE_UNSUPPORTED ? ", nor any with a GUID" : "");
    return NEAP_NOT_FOUND;
}
