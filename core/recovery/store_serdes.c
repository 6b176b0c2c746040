#include "store_serdes.h"

#include <stdlib.h>

#include "neap/json_text.h"

#define SAMPLED_ENTRIES 100
#define UNKNOWN_SERDE "unknown"

static const char *const parts[] = {"key", "value"};

static neap_serde serde_of(const neap_job *job, const neap_store_spec *spec, size_t part)
{
    const neap_stream *changelog = &job->sources[spec->source];
    return part == 0 ? changelog->key : changelog->value;
}

static bool is_vouched_for(const neap_job *job, const neap_store_spec *spec, size_t part, const char *before)
{
    char *key = neap_format("stores.%s.%s.was", spec->name, parts[part]);
    const char *listed = neap_job_setting(job, key);
    char *list = neap_format(",%s,", listed ? listed : ""), *item = neap_format(",%s,", before);
    bool found = strstr(list, item);
    free(key);
    free(list);
    free(item);
    return found;
}

static bool check_part(const neap_job *job, const neap_store_spec *spec, size_t part, const char *before,
                       neap_error *error)
{
    const char *now = serde_of(job, spec, part).name;
    if (strcmp(before, now) == 0 || is_vouched_for(job, spec, part, before))
        return true;
    char *earlier =
        strcmp(before, UNKNOWN_SERDE) ? neap_format("the serde '%s'", before) : neap_strdup("another serde");
    neap_error_set(
        error,
        "the %ss of store '%s' were written with %s, and the job now gives it '%s'. Change that "
        "back, or give the store a new name to start it empty. Only if '%s' can read the old %ss, as "
        "when a module was renamed, set the config key stores.%s.%s.was=%s",
        parts[part], spec->name, earlier, now, now, parts[part], spec->name, parts[part], before);
    free(earlier);
    return false;
}

bool neap_store_serdes_check_early(const neap_job *job, const json_t *checkpoint, neap_error *error)
{
    for (const neap_store_spec *spec = job->stores; spec < job->stores + job->store_count; spec++) {
        for (size_t part = 0; part < NEAP_COUNT(parts); part++) {
            const char *before = neap_metadata_serde(checkpoint, spec->name, part);
            if (before && neap_metadata_entry(checkpoint, NEAP_FIELD_KEYS, spec->name) > 0 &&
                !check_part(job, spec, part, before, error))
                return false;
        }
    }
    return true;
}

static bool may_have_written(neap_serde_form form, neap_bytes bytes)
{
    neap_json_cursor cursor = neap_json_cursor_of(bytes);
    neap_bytes extent;
    switch (form) {
    case NEAP_FORM_INT64:
        return bytes.size == sizeof(int64_t);
    case NEAP_FORM_JSON:
        return neap_json_skip_value(&cursor, &extent) && extent.size == bytes.size;
    case NEAP_FORM_MSGPACK: /* A first byte of ASCII is a whole value. */
        return bytes.size == 1 || (bytes.size > 1 && (*bytes.data & 0x80));
    default:
        return true;
    }
}

/* A failure to read is the state's fault, which the runtime sees for itself. */
static bool has_only_foreign_entries(neap_store *store, size_t part, neap_serde_form form)
{
    neap_buffer last = {0};
    neap_bytes entry[NEAP_COUNT(parts)];
    neap_error ignored;
    bool foreign = false;
    for (int i = 0; i < SAMPLED_ENTRIES && (i == 0 || foreign); i++) {
        if (!neap_store_seek(store, neap_buffer_bytes(&last), i > 0, &entry[0], &entry[1], &ignored) ||
            !entry[0].data)
            break;
        foreign = !may_have_written(form, entry[part]);
        last.size = 0;
        neap_buffer_append(&last, entry[0].data, entry[0].size);
    }
    neap_buffer_free(&last);
    return foreign;
}

bool neap_store_serdes_check(const neap_job *job, const neap_store_spec *spec, neap_store *store,
                             const json_t *metadata, neap_error *error)
{
    for (size_t part = 0; part < NEAP_COUNT(parts) && !spec->reserved && neap_store_count(store) > 0;
         part++) {
        const char *before = neap_metadata_serde(metadata, spec->name, part);
        if (!before && has_only_foreign_entries(store, part, serde_of(job, spec, part).form))
            before = UNKNOWN_SERDE;
        if (before && !check_part(job, spec, part, before, error))
            return false;
    }
    return true;
}
