/* What a reply of the registry means. */
#ifndef NEAP_REGISTRY_RESPONSE_H
#define NEAP_REGISTRY_RESPONSE_H

#include <jansson.h>

#include "neap/network.h"

/* The kinds of request, each with what its response has been checked to hold. */
typedef enum {
    NEAP_REQUEST_SCHEMA,               /* "schema", and any "schemaType" and "references". */
    NEAP_REQUEST_GUID,                 /* The same. */
    NEAP_REQUEST_VERSION,              /* The same, and "id" and "version". */
    NEAP_REQUEST_BY_TEXT,              /* "id" and "version". */
    NEAP_REQUEST_VERSIONS,             /* A list of numbers. */
    NEAP_REQUEST_REGISTER,             /* "id". */
    NEAP_REQUEST_COMPATIBILITY,        /* "is_compatible". */
    NEAP_REQUEST_COMPATIBILITY_LATEST, /* The same. */
    NEAP_REQUEST_SCHEMA_TYPES,         /* A list. */
} neap_request_kind;

typedef enum {
    NEAP_RESPONSE_OK,
    NEAP_RESPONSE_NOT_FOUND,   /* The registry has no such subject, version or schema. */
    NEAP_RESPONSE_REJECTED,    /* It finds fault with the schema that it was sent. */
    NEAP_RESPONSE_UNSUPPORTED, /* It lacks a request that only some registries have. */
    /* The others are retried. */
    NEAP_RESPONSE_FAILED,     /* The registry is there, but failed at this request. */
    NEAP_RESPONSE_UNAVAILABLE /* Any request would have failed. */
} neap_response_outcome;

typedef struct {
    neap_response_outcome outcome;
    json_t *json;  /* If it is OK. */
    size_t size;   /* Of the reply. */
    char *message; /* Otherwise why not, on one line. */
} neap_response;

/* `token` is a secret that the log does not know, or NULL. */
neap_response neap_response_read(neap_request_kind kind, const neap_http_reply *reply, const char *token);
void neap_response_free(const neap_response *response);

/* Appends a server's words: masked, short, and on one line. Keeps a NUL after them. */
void neap_response_quote(neap_buffer *out, const char *text);

/* These give NULL and 0 for a member that is absent or of another type. */
static inline const char *neap_text_member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static inline json_int_t neap_integer_member(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

#endif
