/* Lays the overrides over the job file's config, and turns the result into text. */
#include <stdio.h>
#include <stdlib.h>

#include "draft.h"
#include "expand.h"
#include "neap/text.h"
#include "secrets.h"

struct neap_overrides {
    json_t *config;
    json_t *expansions;
};

neap_overrides *neap_overrides_create(void)
{
    neap_overrides *overrides = neap_alloc(1, sizeof *overrides);
    overrides->config = json_object();
    overrides->expansions = json_object();
    return overrides;
}

void neap_overrides_destroy(neap_overrides *overrides)
{
    if (!overrides)
        return;
    json_decref(overrides->config);
    json_decref(overrides->expansions);
    free(overrides);
}

/* With the fewest digits that read back equal. Lua's 1e3 is a float, and still means 1000. */
static void append_real(neap_buffer *text, double number)
{
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        (void)snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (strtod(digits, NULL) == number)
            break;
    }
    neap_buffer_printf(text, "%s", digits);
}

static bool append_scalar(neap_buffer *text, json_t *value)
{
    if (json_is_string(value))
        neap_buffer_printf(text, "%s", json_string_value(value));
    else if (json_is_integer(value))
        neap_buffer_printf(text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        append_real(text, json_real_value(value));
    else if (json_is_boolean(value))
        neap_buffer_printf(text, "%s", json_is_true(value) ? "true" : "false");
    else
        return false;
    return true;
}

/* Leaves a NUL after the text. */
static bool append_value(neap_buffer *text, const char *key, json_t *value, neap_error *error)
{
    neap_buffer_printf(text, "%s", "");
    if (json_object_size(value) > 0) {
        for (; json_object_size(value) > 0; value = json_object_iter_value(json_object_iter(value)))
            neap_buffer_printf(text, ".%s", json_object_iter_key(json_object_iter(value)));
        return neap_fail(error, "config key '%s' holds a table, but keys are flat: write '%s%s'", key, key,
                         text->data);
    }
    if (!json_is_object(value) && !json_is_array(value) && !append_scalar(text, value))
        return neap_fail(error, "config key '%s' must be a string, a number, a boolean or a list", key);

    for (size_t i = 0; i < json_array_size(value); i++) {
        neap_buffer_printf(text, "%s", i ? "," : "");
        size_t start = text->size;
        if (!append_scalar(text, json_array_get(value, i)) || strchr(text->data + start, ','))
            return neap_fail(
                error, "config key '%s': item %zu must be a number, a boolean or a string with no comma", key,
                i + 1);
    }
    if (!*key || neap_utf8_prefix(neap_bytes_of(key)) < strlen(key))
        return neap_fail(error, "config key '%s' must be a name in UTF-8", key);
    if (neap_utf8_prefix(neap_buffer_bytes(text)) < text->size)
        return neap_fail(error, "config key '%s' has a value that is not UTF-8", key);
    return true;
}

bool neap_overrides_add_json(neap_overrides *overrides, neap_bytes json, const char *origin,
                             neap_error *error)
{
    json_t *config = neap_fields_parse(json, origin, error);
    bool valid = config != NULL;
    for (void *at = json_object_iter(config); at && valid; at = json_object_iter_next(config, at)) {
        neap_buffer text = {0};
        if (!append_value(&text, json_object_iter_key(at), json_object_iter_value(at), error))
            valid = neap_fail(error, "%s: %s", origin, error->message);
        neap_buffer_free(&text);
    }
    if (valid)
        json_object_update(overrides->config, config);
    json_decref(config);
    return valid;
}

void neap_overrides_set(neap_overrides *overrides, const char *key, const char *value)
{
    json_object_set_new_nocheck(overrides->config, key, json_string_nocheck(value));
}

/* `expansions` is NULL when references are left alone. */
static bool add_setting(neap_draft *draft, const char *key, const char *written, json_t *expansions,
                        neap_error *error)
{
    neap_buffer expanded = {0};
    bool valid = neap_expand(&expanded, neap_bytes_of(written), expansions, error);
    neap_buffer_append_byte(&expanded, '\0');
    const char *text = expansions ? expanded.data : written;
    if (!valid) {
        neap_error_set(error, "config key '%s': %s", key, error->message);
    } else if (!neap_secrets_hide(key, text) && expansions) {
        valid =
            neap_fail(error,
                      "config key '%s' holds ***, which `neap describe` prints in place of a secret; give "
                      "its value with --set or --config, or write it as ${VAR} or ${file:PATH}",
                      key);
    } else {
        json_object_set_new(draft->settings, key, json_string_nocheck(text));
        if (expansions || !strstr(text, "${"))
            json_object_set(draft->resolved, key, json_object_get(draft->settings, key));
    }
    neap_buffer_free(&expanded);
    return valid;
}

void neap_draft_layer_config(neap_draft *draft)
{
    const neap_job_options *options = &draft->options;
    neap_fields top = {draft, draft->descriptor, "the job"};
    json_t *config = neap_fields_map(top, "config", "{ [\"task.commit.ms\"] = 1000 }");
    if (!config)
        json_object_set_new(draft->descriptor, "config", config = json_object());
    if (options->overrides)
        json_object_update(config, options->overrides->config);

    json_t *expansions = !options->expand     ? NULL
                         : options->overrides ? json_incref(options->overrides->expansions)
                                              : json_object();
    neap_names keys = neap_draft_keys(draft, config);
    for (size_t i = 0; i < keys.count && !draft->failed; i++) {
        const char *key = keys.items[i];
        neap_buffer text = {0};
        neap_error error;
        /* A run on files needs no registry, nor the variables that name one. */
        bool is_idle = options->schemas != NEAP_SCHEMAS_ON_WIRE &&
                       neap_bytes_start_with(neap_bytes_of(key), "schema.registry.");
        if (!append_value(&text, key, json_object_get(config, key), &error) ||
            !add_setting(draft, key, text.data, is_idle ? NULL : expansions, &error))
            neap_draft_fail(draft, "%s", error.message);
        neap_buffer_free(&text);
    }
    json_decref(expansions);
}
