/* What libneap-json_schema.so exports. It binds PCRE2, and is loaded for the first schema with a pattern. */
#ifndef NEAP_JSON_SCHEMA_PATTERNS_H
#define NEAP_JSON_SCHEMA_PATTERNS_H

#include "neap/bytes.h"
#include "neap/library.h"

typedef struct {
    /* Reads ECMAScript's syntax. NULL on failure. */
    void *(*compile)(neap_bytes text, neap_error *error);
    bool (*matches)(void *pattern, neap_bytes text, int64_t *steps);
    void (*free)(void *pattern);
} neap_json_patterns;

extern NEAP_LIBRARY_EXPORT const neap_json_patterns neap_json_schema_library;

#endif
