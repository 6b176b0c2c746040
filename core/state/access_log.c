#include "access_log.h"

#include "store.h"

/* Hundreds of calls may each scan a whole store. */
#define MOST_BYTES (4 * NEAP_MIB)

typedef struct {
    neap_store *store;
    neap_access access;
} heading;

void neap_access_log_add(neap_access_log *log, neap_store *store, neap_access access, neap_bytes key,
                         neap_bytes found, neap_bytes value)
{
    if ((log->has_overflowed |= access != NEAP_ACCESS_ASSIGN && log->entries.size > MOST_BYTES))
        return;
    neap_pairs_append(&log->entries, (neap_bytes){(char *)&(heading){store, access}, sizeof(heading)}, key);
    neap_pairs_append(&log->entries, found, value);
}

static bool repeat(heading entry, neap_bytes key, neap_bytes found, neap_bytes value)
{
    neap_error error; /* The state keeps it as its fault. */
    neap_bytes found_now = NEAP_NIL, value_now = NEAP_NIL;
    switch (entry.access) {
    case NEAP_ACCESS_PUT:
        return neap_store_put(entry.store, key, value, &error);
    case NEAP_ACCESS_DELETE:
        return neap_store_delete(entry.store, key, &error);
    case NEAP_ACCESS_ASSIGN:
        return neap_store_assign(entry.store, key, value, &error);
    case NEAP_ACCESS_GET:
        return neap_store_get(entry.store, key, &value_now, &error) && neap_bytes_same(value, value_now);
    default:
        return neap_store_seek(entry.store, key, entry.access == NEAP_ACCESS_SEEK_AFTER, &found_now,
                               &value_now, &error) &&
               neap_bytes_same(found, found_now) && (!found.data || neap_bytes_same(value, value_now));
    }
}

bool neap_access_log_replay(const neap_access_log *log)
{
    neap_bytes entries = neap_buffer_bytes(&log->entries), head, key, found, value;
    bool same = !log->has_overflowed;
    while (same && neap_pairs_next(&entries, &head, &key) && neap_pairs_next(&entries, &found, &value)) {
        heading entry;
        memcpy(&entry, head.data, sizeof entry);
        same = repeat(entry, key, found, value);
    }
    return same;
}

void neap_access_log_clear(neap_access_log *log)
{
    neap_buffer_free(&log->entries);
    log->has_overflowed = false;
}
