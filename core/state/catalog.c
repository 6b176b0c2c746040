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

int neap_catalog_write(const neap_catalog *catalog, neap_bytes label, MDB_cursor *cursor)
{
    neap_buffer record = {0};
    append_number(&record, NEAP_COPY_VERSION);
    append_sized(&record, label);
    append_number(&record, catalog->last_link);
    for (int i = 0; i < catalog->section_count; i++) {
        const neap_section *section = &catalog->sections[i];
        append_sized(&record, neap_bytes_of(section->name));
        append_number(&record, section->count);
        append_number(&record, (int64_t)section->checksum);
    }
    append_number(&record, (int64_t)neap_hash(neap_buffer_bytes(&record), 0));

    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val key = neap_section_key(room, NEAP_CATALOG_SECTION, NEAP_NIL);
    int code = mdb_cursor_put(cursor, &key, &(MDB_val){record.size, record.data}, 0);
    neap_buffer_free(&record);
    return code;
}

static bool take_number(neap_bytes *record, int64_t *number)
{
    if (record->size < NUMBER_BYTES)
        return false;
    *number = neap_int64_read(record->data);
    *record = (neap_bytes){record->data + NUMBER_BYTES, record->size - NUMBER_BYTES};
    return true;
}

static bool take_sized(neap_bytes *record, neap_bytes *bytes)
{
    int64_t size;
    if (!take_number(record, &size) || size > (int64_t)record->size)
        return false;
    *bytes = size < 0 ? NEAP_NIL : (neap_bytes){record->data, (size_t)size};
    *record = (neap_bytes){record->data + bytes->size, record->size - bytes->size};
    return true;
}

static bool take_section(neap_bytes *record, neap_catalog *catalog)
{
    neap_bytes name;
    int64_t count, checksum;
    if (!take_sized(record, &name) || !name.data || !take_number(record, &count) ||
        !take_number(record, &checksum))
        return false;
    char *copy = memcpy(neap_alloc(name.size + 1, 1), name.data, name.size);
    catalog->sections = neap_realloc(catalog->sections, (catalog->section_count + 1) * sizeof(neap_section));
    catalog->sections[catalog->section_count++] = (neap_section){copy, count, (uint64_t)checksum};
    return true;
}

static neap_catalog_result parse(neap_catalog *catalog, neap_bytes record)
{
    /* Every version starts with its number and ends with this hash, which tells newer from damaged. */
    if (record.size < NUMBER_BYTES)
        return NEAP_CATALOG_DAMAGED;
    record.size -= NUMBER_BYTES;
    int64_t version;
    if ((uint64_t)neap_int64_read(record.data + record.size) != neap_hash(record, 0) ||
        !take_number(&record, &version))
        return NEAP_CATALOG_DAMAGED;
    if (version > NEAP_COPY_VERSION)
        return NEAP_CATALOG_NEWER;

    neap_bytes label;
    int64_t last_link = 0;
    if (!take_sized(&record, &label) || (version > 1 && !take_number(&record, &last_link)))
        return NEAP_CATALOG_DAMAGED;
    catalog->version = version;
    catalog->last_link = (uint32_t)last_link;
    neap_catalog_set_label(catalog, label);
    while (record.size > 0)
        if (!take_section(&record, catalog))
            return NEAP_CATALOG_DAMAGED;
    return NEAP_CATALOG_READ;
}

neap_catalog_result neap_catalog_read(neap_catalog *catalog, MDB_cursor *cursor, size_t file_bytes)
{
    MDB_val key, record;
    int code = mdb_cursor_get(cursor, &key, &record, MDB_FIRST);
    if (code == MDB_NOTFOUND)
        return NEAP_CATALOG_NONE;
    if (code != 0 || !neap_section_strip(NEAP_CATALOG_SECTION, key).data || record.mv_size > file_bytes)
        return NEAP_CATALOG_DAMAGED;
    return parse(catalog, neap_bytes_of_val(record));
}

void neap_catalog_set_label(neap_catalog *catalog, neap_bytes label)
{
    char *copy = label.data ? memcpy(neap_alloc(label.size + 1, 1), label.data, label.size) : NULL;
    free((char *)catalog->label.data);
    catalog->label = (neap_bytes){copy, label.size};
}

void neap_catalog_free(neap_catalog *catalog)
{
    for (int i = 0; i < catalog->section_count; i++)
        free(catalog->sections[i].name);
    free(catalog->sections);
    free((char *)catalog->label.data);
    *catalog = (neap_catalog){0};
}
