/* The layout of a local copy. It is one LMDB database, whose keys start with a two-byte number: 0 for the
 * catalog, and from 1 on for the sections, each of which is one store. The catalog is written with every
 * transaction. It holds the format's version, the label, and what each section should add up to. The other
 * entries have checksums of their own (checked_cursor.h), except in version 1, which is read only to be
 * rewritten. */
#ifndef NEAP_CATALOG_H
#define NEAP_CATALOG_H

#include <lmdb.h>

#include "hash.h"
#include "neap/store.h"

#define NEAP_COPY_VERSION 2
#define NEAP_CATALOG_SECTION (-1)
#define NEAP_SECTION_PREFIX 2
/* Room for the longest key and one more byte, which makes the least key after it. */
#define NEAP_ENGINE_KEY_ROOM (NEAP_SECTION_PREFIX + NEAP_RESERVED_KEY_LIMIT + 1)

typedef struct {
    char *name;
    int64_t count;
    uint64_t checksum; /* The sum of neap_catalog_checksum over its entries, so order does not matter. */
} neap_section;

typedef struct {
    neap_section *sections;
    int section_count;
    neap_bytes label;       /* Owned; nil before the first save. */
    int64_t version;        /* These two are as they were read. */
    uint32_t last_key_hash; /* See checked_cursor.h. */
} neap_catalog;

/* Fills a zeroed catalog from a file's first record. It must be freed whatever the result, which is 0,
 * MDB_CORRUPTED, or MDB_VERSION_MISMATCH for a newer format. */
int neap_catalog_parse(neap_catalog *catalog, MDB_val key, MDB_val data);
/* Writes it with these two in place of its own. Returns LMDB's code. */
int neap_catalog_write(const neap_catalog *catalog, neap_bytes label, uint32_t last_key_hash,
                       MDB_cursor *cursor);
void neap_catalog_add_section(neap_catalog *catalog, neap_bytes name);
/* Counts a write. Either value may be nil. */
void neap_catalog_update(neap_catalog *catalog, int section, neap_bytes key, neap_bytes old,
                         neap_bytes value);
/* Frees it, and takes over all that `from` holds. */
void neap_catalog_move(neap_catalog *catalog, const neap_catalog *from);
void neap_catalog_void_label(neap_catalog *catalog);
/* Leaves only the names of its sections. */
void neap_catalog_clear(neap_catalog *catalog);
void neap_catalog_free(neap_catalog *catalog);

static inline uint64_t neap_catalog_checksum(neap_bytes key, neap_bytes value)
{
    return neap_hash(value, neap_hash(key, 0));
}

static inline neap_bytes neap_section_key(char room[NEAP_ENGINE_KEY_ROOM], int section, neap_bytes key)
{
    room[0] = (char)((section + 1) >> 8);
    room[1] = (char)(section + 1);
    if (key.size)
        memcpy(room + NEAP_SECTION_PREFIX, key.data, key.size);
    return (neap_bytes){room, NEAP_SECTION_PREFIX + key.size};
}

/* The reverse of that; nil if the key belongs to another section. */
static inline neap_bytes neap_section_strip(int section, neap_bytes key)
{
    const unsigned char *bytes = (const unsigned char *)key.data;
    if (key.size < NEAP_SECTION_PREFIX || key.size >= NEAP_ENGINE_KEY_ROOM ||
        (bytes[0] << 8 | bytes[1]) != section + 1)
        return NEAP_NIL;
    return (neap_bytes){key.data + NEAP_SECTION_PREFIX, key.size - NEAP_SECTION_PREFIX};
}

static inline neap_bytes neap_bytes_of_val(MDB_val val)
{
    return (neap_bytes){val.mv_data, val.mv_size};
}

static inline MDB_val neap_val_of(neap_bytes bytes)
{
    return (MDB_val){bytes.size, (void *)bytes.data};
}

#endif
