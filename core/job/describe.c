/* Prints a job's descriptor. */
#include <stdlib.h>

#include "draft.h"
#include "secrets.h"

#define FEWEST_DIGITS 15
#define EXACT_DIGITS 17

/* A new reference: to `value` itself if it holds no secret. */
static json_t *masked(const char *key, json_t *value)
{
    if (json_is_array(value)) {
        json_t *items = json_array();
        for (size_t i = 0; i < json_array_size(value); i++)
            json_array_append_new(items, masked(key, json_array_get(value, i)));
        return items;
    }
    if (!json_is_string(value) && !json_is_number(value))
        return json_incref(value);

    char *text =
        json_is_string(value) ? neap_strdup(json_string_value(value)) : json_dumps(value, JSON_ENCODE_ANY);
    neap_buffer safe = {0};
    neap_secrets_mask(&safe, key, text);
    neap_bytes shown = neap_buffer_bytes(&safe);
    json_t *result = neap_bytes_equal(shown, neap_bytes_of(text)) ? json_incref(value)
                                                                  : json_stringn(shown.data, shown.size);
    neap_buffer_free(&safe);
    free(text);
    return result;
}

/* With as few digits as keep every number, so that 0.1 stays 0.1. */
static char *print(json_t *document)
{
    for (int digits = FEWEST_DIGITS;; digits++) {
        char *text = json_dumps(document, JSON_INDENT(2) | JSON_SORT_KEYS | JSON_REAL_PRECISION(digits));
        json_t *read_back = json_loads(text, 0, NULL);
        bool exact = json_equal(document, read_back);
        json_decref(read_back);
        if (exact || digits == EXACT_DIGITS)
            return text;
        free(text);
    }
}

char *neap_job_describe(const neap_job *job)
{
    json_t *document = json_deep_copy(((const neap_draft *)job)->descriptor);
    json_t *config = json_object_get(document, "config");
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at))
        json_object_iter_set_new(config, at, masked(json_object_iter_key(at), json_object_iter_value(at)));
    char *text = print(document);
    json_decref(document);
    return text;
}
