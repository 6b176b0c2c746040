#include "prometheus_names.h"

#include <ctype.h>
#include <stdlib.h>
#include <uthash.h>

#define COUNTER_SUFFIX "_total"
#define OWN_PREFIX "neap_"

typedef struct neap_name {
    UT_hash_handle hh;
    size_t asked;
    const char *alias;
    char text[];
} name_entry;

static name_entry *find_or_add(name_entry **table, neap_bytes text)
{
    name_entry *entry;
    HASH_FIND(hh, *table, text.data, text.size, entry);
    if (!entry) {
        entry = neap_alloc(1, sizeof *entry + text.size + 1);
        memcpy(entry->text, text.data, text.size);
        HASH_ADD_KEYPTR(hh, *table, entry->text, text.size, entry);
    }
    return entry;
}

size_t neap_name_set_take(neap_name_set *names, neap_bytes name)
{
    return ++find_or_add(&names->taken, name)->asked;
}

/* Snake case from letters and digits; a run of other bytes becomes one underscore. `filler` goes first where
 * the name could not start as it does. */
static void append_clean(neap_buffer *out, neap_bytes raw, const char *filler)
{
    neap_buffer clean = {0};
    bool in_run = false, in_camel = false;
    for (size_t i = 0; i < raw.size; i++) {
        unsigned char byte = (unsigned char)raw.data[i];
        bool valid = isalnum(byte) || byte == '_';
        bool starts_word = isupper(byte) && i > 0 && islower((unsigned char)raw.data[i - 1]);
        in_camel |= starts_word;
        if (starts_word || (!valid && !in_run))
            neap_buffer_append_byte(&clean, '_');
        if (valid)
            neap_buffer_append_byte(&clean, (char)(in_camel ? tolower(byte) : byte));
        in_run = !valid;
    }
    neap_buffer_append_byte(&clean, '\0');
    const char *text = clean.data;
    bool becomes_neaps =
        neap_bytes_start_with(neap_bytes_of(text), OWN_PREFIX) && !neap_bytes_start_with(raw, OWN_PREFIX);
    if (!isalpha((unsigned char)text[0]) || becomes_neaps)
        neap_buffer_printf(out, "%s%s", filler, isalnum((unsigned char)text[0]) ? "_" : "");
    neap_buffer_printf(out, "%s", text);
    neap_buffer_free(&clean);
}

static bool ends_with(const neap_buffer *name, const char *suffix)
{
    size_t size = strlen(suffix);
    return name->size > size && memcmp(name->data + name->size - size, suffix, size) == 0;
}

/* Frees `stem`. */
static const char *take_distinct(neap_name_set *names, neap_buffer *stem, const char *suffix)
{
    size_t stem_size = stem->size;
    neap_buffer_printf(stem, "%s", suffix);
    name_entry *plain = find_or_add(&names->taken, neap_buffer_bytes(stem)), *given = plain;
    while (given->asked > 0) {
        stem->size = stem_size;
        neap_buffer_printf(stem, "_%zu%s", ++plain->asked, suffix);
        given = find_or_add(&names->taken, neap_buffer_bytes(stem));
    }
    given->asked = 1;
    neap_buffer_free(stem);
    return given->text;
}

const char *neap_name_set_for_metric(neap_name_set *names, const neap_metric *metric)
{
    neap_buffer stem = {0};
    if (metric->help)
        neap_buffer_append(&stem, metric->name.data, metric->name.size);
    else
        append_clean(&stem, metric->name, "script");

    if (metric->kind == NEAP_COUNTER) {
        if (ends_with(&stem, COUNTER_SUFFIX))
            stem.size -= strlen(COUNTER_SUFFIX);
        return take_distinct(names, &stem, COUNTER_SUFFIX);
    }
    /* These would be read as a counter, or as part of a histogram. */
    if (ends_with(&stem, COUNTER_SUFFIX) || ends_with(&stem, "_count") || ends_with(&stem, "_sum") ||
        ends_with(&stem, "_bucket"))
        neap_buffer_printf(&stem, "_value");
    return take_distinct(names, &stem, "");
}

const char *neap_name_set_for_label(neap_name_set *names, neap_bytes label)
{
    name_entry *known = find_or_add(&names->aliases, label);
    if (!known->alias) {
        neap_buffer stem = {0};
        append_clean(&stem, label, "label");
        known->alias = take_distinct(names, &stem, "");
    }
    return known->alias;
}

static void free_table(name_entry **table)
{
    name_entry *entry = *table;
    HASH_CLEAR(hh, *table);
    while (entry) {
        name_entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
}

void neap_name_set_clear(neap_name_set *names)
{
    free_table(&names->taken);
    free_table(&names->aliases);
}
