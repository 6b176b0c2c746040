#include "catalog.h"

#include <stdlib.h>

#define NUMBER_BYTES ((size_t)8)

static void append_number(neap_buffer *out, int64_t number)
{
    neap_int64_write(neap_buffer_reserve(out, NUMBER_BYTES), number);
    out->size += NUMBER_BYTES;
}

static void append_sized(neap_buffer *out, neap_bytes bytes)
{
    append_number(out, bytes.data ? (int64_t)bytes.size : -1);
    if (bytes.data)
        neap_buffer_append(out, bytes.data, bytes.size);
}

int neap_catalog_write(const neap_catalog *catalog, neap_bytes label, uint32_t last_key_hash,
                       MDB_cursor *cursor)
{
    neap_buffer record = {0};
    append_number(&record, NEAP_COPY_VERSION);
    append_sized(&record, label);
    append_number(&record, last_key_hash);
    for (int i = 0; i < catalog->section_count; i++) {
        const neap_section *section = &catalog->sections[i];
        append_sized(&record, neap_bytes_of(section->name));
        append_number(&record, section->count);
        append_number(&record, (int64_t)section->checksum);
    }
    append_number(&record, (int64_t)neap_hash(neap_buffer_bytes(&record), 0));

    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val key = neap_val_of(neap_section_key(room, NEAP_CATALOG_SECTION, NEAP_NIL));
    int code = mdb_cursor_put(cursor, &key, &(MDB_val){record.size, record.data}, 0);
    neap_buffer_free(&record);
    return code;
}

static bool take_number(neap_bytes *record, int64_t *number)
{
    if (record->size < NUMBER_BYTES)
        return false;
    *number = neap_int64_read(record->data);
    *record = neap_bytes_after(*record, NUMBER_BYTES);
    return true;
}

static bool take_sized(neap_bytes *record, neap_bytes *bytes)
{
    int64_t size;
    if (!take_number(record, &size) || size > (int64_t)record->size)
        return false;
    *bytes = size < 0 ? NEAP_NIL : (neap_bytes){record->data, (size_t)size};
    *record = neap_bytes_after(*record, bytes->size);
    return true;
}

void neap_catalog_add_section(neap_catalog *catalog, neap_bytes name)
{
    catalog->sections = neap_realloc(catalog->sections, (catalog->section_count + 1) * sizeof(neap_section));
    catalog->sections[catalog->section_count++] =
        (neap_section){.name = neap_format("%.*s", (int)name.size, name.data)};
}

int neap_catalog_parse(neap_catalog *catalog, MDB_val key, MDB_val data)
{
    if (!neap_section_strip(NEAP_CATALOG_SECTION, neap_bytes_of_val(key)).data || data.mv_size < NUMBER_BYTES)
        return MDB_CORRUPTED;
    /* Every version starts with its number and ends with this hash, which tells newer from damaged. */
    neap_bytes record = {data.mv_data, data.mv_size - NUMBER_BYTES}, text;
    if ((uint64_t)neap_int64_read(record.data + record.size) != neap_hash(record, 0) ||
        !take_number(&record, &catalog->version))
        return MDB_CORRUPTED;
    if (catalog->version > NEAP_COPY_VERSION)
        return MDB_VERSION_MISMATCH;

    int64_t last_key_hash = 0, count, checksum;
    if (!take_sized(&record, &text) || (catalog->version > 1 && !take_number(&record, &last_key_hash)))
        return MDB_CORRUPTED;
    catalog->last_key_hash = (uint32_t)last_key_hash;
    if (text.data)
        catalog->label = (neap_bytes){memcpy(neap_alloc(text.size + 1, 1), text.data, text.size), text.size};
    for (int i = 0; record.size > 0; i++) {
        if (!take_sized(&record, &text) || !text.data || !take_number(&record, &count) ||
            !take_number(&record, &checksum))
            return MDB_CORRUPTED;
        neap_catalog_add_section(catalog, text);
        catalog->sections[i].count = count;
        catalog->sections[i].checksum = (uint64_t)checksum;
    }
    return 0;
}

void neap_catalog_update(neap_catalog *catalog, int section, neap_bytes key, neap_bytes old, neap_bytes value)
{
    neap_section *totals = &catalog->sections[section];
    totals->count += (value.data != NULL) - (old.data != NULL);
    if (old.data)
        totals->checksum -= neap_catalog_checksum(key, old);
    if (value.data)
        totals->checksum += neap_catalog_checksum(key, value);
}

void neap_catalog_move(neap_catalog *catalog, const neap_catalog *from)
{
    neap_catalog_free(catalog);
    *catalog = *from;
}

void neap_catalog_void_label(neap_catalog *catalog)
{
    free((char *)catalog->label.data);
    catalog->label = NEAP_NIL;
}

void neap_catalog_clear(neap_catalog *catalog)
{
    neap_catalog_void_label(catalog);
    for (int i = 0; i < catalog->section_count; i++)
        catalog->sections[i] = (neap_section){.name = catalog->sections[i].name};
}

void neap_catalog_free(neap_catalog *catalog)
{
    for (int i = 0; i < catalog->section_count; i++)
        free(catalog->sections[i].name);
    free(catalog->sections);
    free((char *)catalog->label.data);
    *catalog = (neap_catalog){0};
}
