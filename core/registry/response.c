#include "response.h"

#include <stdlib.h>

#include "neap/json_text.h"
#include "neap/log.h"
#include "neap/text.h"

#define LONGEST_QUOTE 1000
#define CHECK_URL "check schema.registry.url"

enum { NO_SUBJECT = 40401, NO_VERSION = 40402, NO_SCHEMA = 40403 };

void neap_response_quote(neap_buffer *out, const char *text)
{
    neap_buffer masked = {0}, line = {0};
    /* Masked before it is cut, or half of a secret would show. */
    neap_log_mask(&masked, neap_bytes_of(text));
    size_t at = 0;
    for (; at < masked.size && (line.size < LONGEST_QUOTE || (masked.data[at] & 0xC0) == 0x80); at++) {
        bool is_space = strchr(" \t\r\n", masked.data[at]) != NULL;
        if (!is_space || (line.size > 0 && line.data[line.size - 1] != ' '))
            neap_buffer_append_byte(&line, is_space ? ' ' : masked.data[at]);
    }
    neap_text_printable(out, neap_buffer_bytes(&line));
    neap_buffer_printf(out, "%s", at < masked.size ? "..." : "");
    neap_buffer_free(&masked);
    neap_buffer_free(&line);
}

static bool is_number(const json_t *value, json_int_t least)
{
    return json_is_integer(value) && json_integer_value(value) >= least &&
           json_integer_value(value) <= INT32_MAX;
}

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

static bool has_schema(const json_t *json)
{
    const json_t *type = json_object_get(json, "schemaType"), *list = json_object_get(json, "references");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *reference = json_array_get(list, i);
        if (!neap_text_member(reference, "name") || !neap_text_member(reference, "subject") ||
            !is_number(json_object_get(reference, "version"), -1))
            return false;
    }
    return neap_text_member(json, "schema") && (is_absent(type) || json_is_string(type)) &&
           (is_absent(list) || json_is_array(list));
}

static bool has_shape(neap_request_kind kind, const json_t *json)
{
    bool has_id = is_number(json_object_get(json, "id"), 0);
    bool has_version = is_number(json_object_get(json, "version"), 0);
    switch (kind) {
    case NEAP_REQUEST_SCHEMA:
    case NEAP_REQUEST_GUID:
        return has_schema(json);
    case NEAP_REQUEST_VERSION:
        return has_schema(json) && has_id && has_version;
    case NEAP_REQUEST_BY_TEXT:
        return has_id && has_version;
    case NEAP_REQUEST_VERSIONS:
        for (size_t i = 0; i < json_array_size(json); i++)
            if (!is_number(json_array_get(json, i), 0))
                return false;
        return json_is_array(json);
    case NEAP_REQUEST_REGISTER:
        return has_id;
    case NEAP_REQUEST_COMPATIBILITY:
    case NEAP_REQUEST_COMPATIBILITY_LATEST:
        return json_is_boolean(json_object_get(json, "is_compatible"));
    case NEAP_REQUEST_SCHEMA_TYPES:
        break;
    }
    return json_is_array(json);
}

/* Of a reply with an error_code, which a proxy's lacks. */
static neap_response_outcome classify_error(neap_request_kind kind, int status, json_int_t code)
{
    bool has_body = kind == NEAP_REQUEST_BY_TEXT || kind == NEAP_REQUEST_REGISTER ||
                    kind == NEAP_REQUEST_COMPATIBILITY || kind == NEAP_REQUEST_COMPATIBILITY_LATEST;
    if (status == 404 && (code == NO_SUBJECT || code == NO_VERSION || code == NO_SCHEMA))
        return NEAP_RESPONSE_NOT_FOUND;
    if (status == 404 || status == 405)
        return kind == NEAP_REQUEST_GUID || kind == NEAP_REQUEST_COMPATIBILITY ? NEAP_RESPONSE_UNSUPPORTED
                                                                               : NEAP_RESPONSE_UNAVAILABLE;
    if (has_body && (status == 409 || status == 422))
        return NEAP_RESPONSE_REJECTED;
    return status < 400 || status == 401 || status == 429 || status > 500 ? NEAP_RESPONSE_UNAVAILABLE
                                                                          : NEAP_RESPONSE_FAILED;
}

/* A body that is not the registry's is never quoted: a proxy's page may repeat the request's headers. */
static const char *hint_for(const neap_http_reply *reply, const json_t *json, bool is_own)
{
    neap_json_cursor cursor = neap_json_cursor_of(reply->body);
    int first = neap_json_peek(&cursor);
    if (reply->status == 401)
        return "the sign-in is refused; check schema.registry.basic.auth.user.info, or the bearer token";
    if (reply->status == 403)
        return "this user is not allowed to ask that";
    if (reply->status / 100 == 3)
        return "a redirect, which is not followed; " CHECK_URL;
    if (reply->status == 404)
        return "no registry's API is at this path; " CHECK_URL;
    if (reply->status != 200)
        return is_own ? "the registry has failed at it" : "not from the registry itself";
    if (json)
        return "JSON that is not a registry's answer; " CHECK_URL;
    if (first == '<')
        return "HTML in place of JSON; " CHECK_URL;
    return first == '{' || first == '[' ? "JSON that is cut short or invalid" : "no JSON; " CHECK_URL;
}

neap_response neap_response_read(neap_request_kind kind, const neap_http_reply *reply, const char *token)
{
    neap_buffer message = {0};
    if (reply->status == 0) {
        neap_response_quote(&message, reply->failure);
        return (neap_response){NEAP_RESPONSE_UNAVAILABLE, .message = message.data};
    }
    json_t *json = json_loadb(reply->body.data, reply->body.size, JSON_ALLOW_NUL, NULL);
    if (reply->status == 200 && has_shape(kind, json))
        return (neap_response){NEAP_RESPONSE_OK, json, reply->body.size, NULL};

    const json_t *code = json_object_get(json, "error_code");
    bool is_own = json_is_integer(code);
    neap_response_outcome outcome = is_own ? classify_error(kind, reply->status, json_integer_value(code))
                                    : reply->status == 200 && json ? NEAP_RESPONSE_FAILED
                                                                   : NEAP_RESPONSE_UNAVAILABLE;
    neap_buffer_printf(&message, "HTTP %d", reply->status);
    if (outcome >= NEAP_RESPONSE_FAILED)
        neap_buffer_printf(&message, ", %s", hint_for(reply, json, is_own));
    const char *words = is_own ? neap_text_member(json, "message") : NULL;
    if (words && !(token && strstr(words, token))) {
        neap_buffer_printf(&message, ": ");
        neap_response_quote(&message, words);
    }
    json_decref(json);
    return (neap_response){outcome, .message = message.data};
}

void neap_response_free(const neap_response *response)
{
    json_decref(response->json);
    free(response->message);
}
