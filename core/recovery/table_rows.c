#include "table_rows.h"

#define TIME_BYTES 8
#define LENGTH_BYTES 2
#define HEAD_BYTES (1 + TIME_BYTES)

enum { IS_DELETE = 1 << 0, IS_MADE_UP = 1 << 1, HAS_OLDER = 1 << 2 };

const neap_store_spec neap_row_stores[NEAP_ROW_STORES] = {
    {.name = "newest"}, {.name = "older", .reserved = true}, {.name = "ends", .reserved = true}};

typedef char key_room[NEAP_RESERVED_KEY_LIMIT];

void neap_rows_init(neap_rows *rows, neap_state *state, int64_t dropped_ms)
{
    *rows = (neap_rows){.newest = neap_state_store(state, 0),
                        .older = neap_state_store(state, 1),
                        .ends = neap_state_store(state, 2),
                        .due_ms = NEAP_NO_TIME,
                        .dropped_ms = dropped_ms};
}

void neap_rows_free(neap_rows *rows)
{
    neap_buffer_free(&rows->packed);
}

static neap_version unpack(neap_bytes packed)
{
    if (packed.size < HEAD_BYTES)
        return (neap_version){0};
    return (neap_version){.exists = true,
                          .value =
                              packed.data[0] & IS_DELETE ? NEAP_NIL : neap_bytes_after(packed, HEAD_BYTES),
                          .time = {neap_int64_read(packed.data + 1), packed.data[0] & IS_MADE_UP},
                          .has_older = packed.data[0] & HAS_OLDER};
}

static bool put(neap_rows *rows, neap_store *store, neap_bytes key, neap_version version, neap_error *error)
{
    rows->packed.size = 0;
    char *head = neap_buffer_reserve(&rows->packed, HEAD_BYTES);
    head[0] = (char)((version.value.data ? 0 : IS_DELETE) | (version.time.made_up ? IS_MADE_UP : 0) |
                     (version.has_older ? HAS_OLDER : 0));
    neap_int64_write(head + 1, version.time.ms);
    rows->packed.size = HEAD_BYTES;
    if (version.value.data)
        neap_buffer_append(&rows->packed, version.value.data, version.value.size);
    return neap_store_load(store, key, neap_buffer_bytes(&rows->packed), error);
}

/* The length keeps the versions of "a" apart from those of "ab". */
static neap_bytes older_key(key_room room, neap_bytes key, int64_t end_ms)
{
    room[0] = (char)(key.size >> 8);
    room[1] = (char)key.size;
    memcpy(room + LENGTH_BYTES, key.data, key.size);
    neap_key_from_integer(room + LENGTH_BYTES + key.size, end_ms);
    return (neap_bytes){room, LENGTH_BYTES + key.size + TIME_BYTES};
}

static bool note_end(neap_rows *rows, neap_bytes key, int64_t end_ms, neap_error *error)
{
    key_room room;
    neap_key_from_integer(room, end_ms);
    memcpy(room + TIME_BYTES, key.data, key.size);
    rows->due_ms = neap_time_earlier(rows->due_ms, end_ms);
    return neap_store_load(rows->ends, (neap_bytes){room, TIME_BYTES + key.size}, neap_bytes_of(""), error);
}

static bool put_older(neap_rows *rows, neap_bytes key, neap_version version, int64_t end_ms,
                      neap_error *error)
{
    key_room room;
    return put(rows, rows->older, older_key(room, key, end_ms), version, error) &&
           note_end(rows, key, end_ms, error);
}

/* Its entry among the ends stays, and is harmless. */
static bool remove_older(neap_rows *rows, neap_bytes key, int64_t end_ms, neap_error *error)
{
    key_room room;
    return neap_store_load(rows->older, older_key(room, key, end_ms), NEAP_NIL, error);
}

/* The first older version that ends after `*end_ms`, which becomes its end. */
static bool next_older(const neap_rows *rows, neap_bytes key, int64_t *end_ms, neap_version *version,
                       neap_error *error)
{
    key_room room;
    neap_bytes from = older_key(room, key, *end_ms), found, packed;
    if (!neap_store_seek(rows->older, from, true, &found, &packed, error))
        return false;
    bool same_key = found.size == from.size && memcmp(found.data, from.data, from.size - TIME_BYTES) == 0;
    *version = unpack(same_key ? packed : NEAP_NIL);
    if (same_key)
        *end_ms = neap_key_to_integer(found.data + found.size - TIME_BYTES);
    return true;
}

static bool find_any_older(const neap_rows *rows, neap_bytes key, bool *any, neap_error *error)
{
    neap_version first;
    int64_t end_ms = NEAP_NO_TIME;
    bool looked = next_older(rows, key, &end_ms, &first, error);
    *any = looked && first.exists;
    return looked;
}

/* Makes the older versions, of which the last ends at `last_end_ms`, end at `at_ms`. */
static bool cut_older(neap_rows *rows, neap_bytes key, int64_t last_end_ms, int64_t at_ms, neap_error *error)
{
    for (int64_t end_ms = neap_time_earlier(last_end_ms, at_ms) - 1; end_ms < last_end_ms;) {
        neap_version version;
        if (!next_older(rows, key, &end_ms, &version, error))
            return false;
        if (!version.exists)
            break;
        if (end_ms != at_ms && !((version.time.ms >= at_ms || put_older(rows, key, version, at_ms, error)) &&
                                 remove_older(rows, key, end_ms, error)))
            return false;
    }
    return true;
}

static bool insert_older(neap_rows *rows, neap_bytes key, neap_version newest, neap_version added,
                         neap_error *error)
{
    int64_t end_ms = added.time.ms;
    neap_version next = {0};
    if (!newest.has_older) {
        newest.has_older = true;
        if (!put(rows, rows->newest, key, newest, error))
            return false;
    } else if (!next_older(rows, key, &end_ms, &next, error)) {
        return false;
    }
    if (!next.exists || next.time.ms > added.time.ms)
        end_ms = next.exists ? next.time.ms : newest.time.ms;
    else if (next.time.ms < added.time.ms && !put_older(rows, key, next, added.time.ms, error))
        return false;
    return put_older(rows, key, added, end_ms, error);
}

/* Keeps what came before `added`, of the versions up to `newest`, and completes `added`. */
static bool supersede(neap_rows *rows, neap_bytes key, neap_version newest, neap_version *added,
                      neap_error *error)
{
    /* A made-up version has the time at which the last older one ends. */
    if (added->time.made_up)
        added->time.ms = newest.time.ms + !newest.time.made_up;
    if (!newest.time.made_up && newest.time.ms < added->time.ms) {
        added->has_older = true;
        return put_older(rows, key, newest, added->time.ms, error);
    }
    added->has_older = newest.has_older;
    return !newest.has_older || newest.time.ms == added->time.ms ||
           (cut_older(rows, key, newest.time.ms, added->time.ms, error) &&
            find_any_older(rows, key, &added->has_older, error));
}

bool neap_rows_add(neap_rows *rows, neap_bytes key, neap_event_time time, neap_bytes value, bool *is_new,
                   neap_error *error)
{
    time.ms =
        time.ms < -NEAP_TIME_LIMIT_MS ? -NEAP_TIME_LIMIT_MS : neap_time_earlier(time.ms, NEAP_TIME_LIMIT_MS);
    neap_version newest, added = {.exists = true, .value = value, .time = time};
    if (!neap_rows_get(rows, key, &newest, error))
        return false;
    *is_new = !newest.exists;
    bool comparable = newest.exists && !newest.time.made_up && !time.made_up;
    if (comparable && value.data && newest.value.data && time.ms < newest.time.ms)
        return insert_older(rows, key, newest, added, error);
    if (comparable && !value.data && !newest.value.data && time.ms >= newest.time.ms)
        return true;
    if (newest.exists && !supersede(rows, key, newest, &added, error))
        return false;
    if (!value.data && time.made_up && !added.has_older)
        return neap_store_load(rows->newest, key, NEAP_NIL, error);
    return put(rows, rows->newest, key, added, error) &&
           (value.data || note_end(rows, key, added.time.ms, error));
}

bool neap_rows_get(const neap_rows *rows, neap_bytes key, neap_version *version, neap_error *error)
{
    neap_bytes packed;
    bool found = neap_store_get(rows->newest, key, &packed, error);
    *version = unpack(packed);
    return found;
}

bool neap_rows_seek(const neap_rows *rows, neap_bytes from, bool after, neap_bytes *key,
                    neap_version *version, neap_error *error)
{
    neap_bytes packed;
    bool found = neap_store_seek(rows->newest, from, after, key, &packed, error);
    *version = unpack(found && key->data ? packed : NEAP_NIL);
    return found;
}

bool neap_rows_go_back(const neap_rows *rows, neap_bytes key, int64_t at_ms, neap_version *version,
                       neap_error *error)
{
    for (int64_t end_ms = at_ms;;) {
        if (!next_older(rows, key, &end_ms, version, error))
            return false;
        if (!version->exists)
            return neap_rows_get(rows, key, version, error);
        if (version->value.data || version->time.ms <= at_ms)
            return true;
    }
}

static bool drop_end(neap_rows *rows, neap_bytes key, int64_t end_ms, neap_error *error)
{
    neap_version newest;
    bool has_older;
    if (!remove_older(rows, key, end_ms, error) || !find_any_older(rows, key, &has_older, error) ||
        !neap_rows_get(rows, key, &newest, error))
        return false;
    rows->dropped_ms = end_ms > rows->dropped_ms ? end_ms : rows->dropped_ms;
    if (has_older || !newest.exists)
        return true;
    if (!newest.value.data && newest.time.ms <= end_ms)
        return neap_store_load(rows->newest, key, NEAP_NIL, error);
    newest.has_older = false;
    return put(rows, rows->newest, key, newest, error);
}

bool neap_rows_drop(neap_rows *rows, int64_t horizon_ms, size_t budget, neap_error *error)
{
    key_room room;
    for (neap_bytes end = {room, 0}; budget > 0 && rows->due_ms <= horizon_ms; budget--) {
        neap_bytes found, empty;
        if (!neap_store_seek(rows->ends, end, false, &found, &empty, error))
            return false;
        rows->due_ms = found.data ? neap_key_to_integer(found.data) : NEAP_NEVER;
        if (!found.data || rows->due_ms > horizon_ms)
            break;
        end = (neap_bytes){memcpy(room, found.data, found.size), found.size};
        if (!neap_store_load(rows->ends, end, NEAP_NIL, error) ||
            !drop_end(rows, neap_bytes_after(end, TIME_BYTES), rows->due_ms, error))
            return false;
    }
    return true;
}
