#include "draft.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "neap/text.h"

#define TOPIC_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define TOPIC_LENGTH_LIMIT 249
#define EXACT_DOUBLE_LIMIT 9007199254740992.0

neap_draft *neap_draft_begin(json_t *descriptor, const neap_job_options *options, neap_error *error)
{
    neap_draft *draft = neap_alloc(1, sizeof *draft);
    *draft = (neap_draft){.descriptor = descriptor,
                          .settings = json_object(),
                          .resolved = json_object(),
                          .options = *options,
                          .error = error};
    return draft;
}

neap_job *neap_draft_finish(neap_draft *draft, const neap_job *job)
{
    draft->job = *job;
    draft->error = NULL;
    if (!draft->failed)
        return &draft->job;
    neap_job_destroy(&draft->job);
    return NULL;
}

void neap_job_destroy(neap_job *job)
{
    if (!job)
        return;
    neap_draft *draft = (neap_draft *)job;
    neap_arena_free(&draft->arena);
    neap_schema **schemas = (neap_schema **)draft->schemas.data;
    for (size_t i = 0; i < draft->schemas.size / sizeof(void *); i++)
        neap_schema_destroy(schemas[i]);
    neap_buffer_free(&draft->schemas);
    json_decref(draft->descriptor);
    json_decref(draft->settings);
    json_decref(draft->resolved);
    free(draft);
}

const char *neap_job_setting(const neap_job *job, const char *key)
{
    return json_string_value(json_object_get(((const neap_draft *)job)->settings, key));
}

void *neap_draft_keep(neap_draft *draft, void *block)
{
    return neap_arena_adopt(&draft->arena, block);
}

void neap_draft_keep_schema(neap_draft *draft, neap_schema *schema)
{
    neap_buffer_append(&draft->schemas, (const void *)&schema, sizeof(void *));
}

void neap_draft_fail(neap_draft *draft, const char *format, ...)
{
    if (draft->failed)
        return;
    draft->failed = true;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(draft->error->message, sizeof draft->error->message, format, arguments);
    va_end(arguments);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

neap_names neap_draft_keys(neap_draft *draft, json_t *object)
{
    neap_names keys = {neap_draft_keep(draft, neap_alloc(json_object_size(object) + 1, sizeof(char *))), 0};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys.items[keys.count++] = json_object_iter_key(at);
    qsort((void *)keys.items, keys.count, sizeof *keys.items, compare_names);
    return keys;
}

const char *neap_draft_suggest(neap_draft *draft, const char *name, neap_names known)
{
    if (draft->failed || known.count == 0)
        return "there are none";
    const char *nearest = neap_text_nearest(name, known.items, known.count);
    return neap_draft_keep(draft, neap_format("did you mean '%s'?", nearest));
}

void neap_draft_check_topic(neap_draft *draft, const char *owner, const char *what, const char *name)
{
    size_t length = strlen(name);
    if (strstr(name, "${"))
        neap_draft_fail(draft,
                        "%s: %s '%s' holds ${...}, which is expanded only in config values, such as "
                        "streams.<id>.topic and job.id",
                        owner, what, name);
    else if (strspn(name, TOPIC_CHARACTERS) != length || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        neap_draft_fail(draft, "%s: %s '%s' cannot be used in Kafka: use letters, digits, '.', '_' and '-'",
                        owner, what, name);
    else if (length > TOPIC_LENGTH_LIMIT)
        neap_draft_fail(draft, "%s: %s '%.40s...' has %zu characters, and Kafka takes at most %d", owner,
                        what, name, length, TOPIC_LENGTH_LIMIT);
}

int neap_names_find(neap_names names, const char *name)
{
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return (int)i;
    return -1;
}

json_t *neap_fields_parse(neap_bytes json, const char *origin, neap_error *error)
{
    if (neap_bytes_start_with(json, NEAP_UTF8_BOM))
        json = neap_bytes_after(json, strlen(NEAP_UTF8_BOM));

    json_error_t fault;
    json_t *object =
        json_loadb(json.data ? json.data : "", json.size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (json_is_object(object))
        return object;
    if (object) {
        neap_error_set(error, "%s must be a JSON object", origin);
    } else if (json_error_code(&fault) == json_error_null_character ||
               json_error_code(&fault) == json_error_null_byte_in_key) {
        neap_error_set(error, "%s holds a NUL character, which no name or setting may have", origin);
    } else {
        char *quotation = strstr(fault.text, " near '");
        if (quotation)
            *quotation = '\0';
        neap_error_set(error, "%s is not valid JSON: %s, at line %d, column %d", origin, fault.text,
                       fault.line, fault.column);
    }
    json_decref(object);
    return NULL;
}

static const char *join(neap_draft *draft, neap_names names, const char *conjunction)
{
    neap_buffer text = {0};
    neap_buffer_printf(&text, "%s", names.items[0]);
    for (size_t i = 1; i < names.count; i++)
        neap_buffer_printf(&text, "%s%s", i + 1 < names.count ? ", " : conjunction, names.items[i]);
    return neap_draft_keep(draft, text.data);
}

void neap_fields_allow(neap_fields fields, neap_names known)
{
    neap_names given = neap_draft_keys(fields.draft, fields.object);
    for (size_t i = 0; i < given.count && !fields.draft->failed; i++)
        if (neap_names_find(known, given.items[i]) < 0)
            neap_draft_fail(fields.draft, "%s: unknown field '%s'; %s (The fields are %s.)", fields.owner,
                            given.items[i], neap_draft_suggest(fields.draft, given.items[i], known),
                            join(fields.draft, known, " and "));
}

static void refuse(neap_fields fields, const char *name, const char *expected)
{
    json_t *value = json_object_get(fields.object, name);
    /* A table is not shown, since there may be secrets in it. */
    char *shown = json_is_object(value)   ? neap_strdup("a table")
                  : json_is_array(value)  ? neap_strdup("a list")
                  : json_is_string(value) ? neap_format("'%.200s'", json_string_value(value))
                                          : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    neap_draft_fail(fields.draft, "%s: '%s' must be %s, not %s", fields.owner, name, expected, shown);
    free(shown);
}

const char *neap_fields_text(neap_fields fields, const char *name, const char *fallback)
{
    json_t *value = json_object_get(fields.object, name);
    if (json_string_length(value) > 0)
        return neap_draft_keep(fields.draft, neap_strdup(json_string_value(value)));
    if (value)
        refuse(fields, name, "a name");
    return fallback;
}

bool neap_fields_boolean(neap_fields fields, const char *name, bool fallback)
{
    json_t *value = json_object_get(fields.object, name);
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    if (json_is_true(value) || strcasecmp(text, "true") == 0)
        return true;
    if (json_is_false(value) || strcasecmp(text, "false") == 0)
        return false;
    if (value)
        refuse(fields, name, "true or false");
    return fallback;
}

static bool to_integer(json_t *value, int64_t *number)
{
    if (json_is_string(value)) {
        char *end;
        errno = 0;
        *number = strtoll(json_string_value(value), &end, 10);
        return errno == 0 && *end == '\0' && end != json_string_value(value);
    }
    double real = json_real_value(value);
    if (json_is_real(value) && real >= -EXACT_DOUBLE_LIMIT && real <= EXACT_DOUBLE_LIMIT) {
        *number = (int64_t)real;
        return (double)*number == real;
    }
    *number = json_integer_value(value);
    return json_is_integer(value);
}

int64_t neap_fields_integer(neap_fields fields, const char *name, int64_t fallback, int64_t least,
                            int64_t most)
{
    json_t *value = json_object_get(fields.object, name);
    int64_t number;
    if (!value)
        return fallback;
    if (to_integer(value, &number) && number >= least && number <= most)
        return number;
    char expected[96];
    (void)snprintf(expected, sizeof expected, "a whole number from %" PRId64 " to %" PRId64, least, most);
    refuse(fields, name, expected);
    return fallback;
}

int neap_fields_choice(neap_fields fields, const char *name, int fallback, neap_names choices)
{
    json_t *value = json_object_get(fields.object, name);
    int choice = json_is_string(value) ? neap_names_find(choices, json_string_value(value)) : -1;
    if (choice >= 0)
        return choice;
    if (value)
        refuse(fields, name, join(fields.draft, choices, " or "));
    return fallback;
}

json_t *neap_fields_map(neap_fields fields, const char *name, const char *example)
{
    json_t *value = json_object_get(fields.object, name);
    if (json_is_object(value))
        return value;
    if (value && !(json_is_array(value) && json_array_size(value) == 0))
        refuse(fields, name, neap_draft_keep(fields.draft, neap_format("a table such as %s", example)));
    return NULL;
}

json_t *neap_fields_list(neap_fields fields, const char *name)
{
    json_t *value = json_object_get(fields.object, name);
    if (json_is_array(value))
        return value;
    if (value && !(json_is_object(value) && json_object_size(value) == 0))
        refuse(fields, name, "a list");
    return NULL;
}
