/* What a reply of the registry means. */
#ifndef NEAP_REGISTRY_ANSWER_H
#define NEAP_REGISTRY_ANSWER_H

#include <jansson.h>

#include "neap/network.h"

/* The kinds of request, each with what its answer has been checked to hold. */
typedef enum {
    NEAP_ASK_SCHEMA,       /* "schema", and any "schemaType" and "references". */
    NEAP_ASK_GUID,         /* The same. */
    NEAP_ASK_VERSION,      /* The same, and "id" and "version". */
    NEAP_ASK_LOOKUP,       /* "id" and "version". */
    NEAP_ASK_VERSIONS,     /* A list of numbers. */
    NEAP_ASK_REGISTER,     /* "id". */
    NEAP_ASK_FITS_ALL,     /* "is_compatible". */
    NEAP_ASK_FITS_LATEST,  /* The same. */
    NEAP_ASK_SCHEMA_TYPES, /* A list. */
} neap_request_kind;

typedef enum {
    NEAP_ANSWER_GIVEN,
    NEAP_ANSWER_MISSING,     /* The registry has no such subject, version or schema. */
    NEAP_ANSWER_REJECTED,    /* It finds fault with the schema that it was sent. */
    NEAP_ANSWER_UNSUPPORTED, /* It lacks a request that only some registries have. */
    /* The others answer nothing. */
    NEAP_ANSWER_FAILED, /* The registry is there, but failed at this request. */
    NEAP_ANSWER_AWAY    /* Any request would have failed. */
} neap_verdict;

typedef struct {
    neap_verdict verdict;
    json_t *json;  /* GIVEN */
    size_t size;   /* Of the reply. */
    char *message; /* Otherwise why not, on one line. */
} neap_answer;

/* `token` is a secret that the log does not know, or NULL. */
neap_answer neap_answer_read(neap_request_kind kind, const neap_http_reply *reply, const char *token);
void neap_answer_free(const neap_answer *answer);

/* Appends a server's words: masked, short, and on one line. Keeps a NUL after them. */
void neap_answer_quote(neap_buffer *out, const char *text);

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
