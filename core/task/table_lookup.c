#include "table_lookup.h"

#include "table_expiry.h"
#include "table_miss.h"
#include "task.h"

#define MOST_LOGGED_BYTES (4 * NEAP_MIB)

typedef struct {
    int table;
    bool is_seek, after;
    int64_t as_of;
} lookup;

/* The script may catch the error, and go on without the row. */
static bool fail(neap_task *task, neap_table_copy *copy)
{
    neap_table_copy_note_fault(copy);
    neap_stores_note_lost_read(&task->stores, true);
    return false;
}

/* Takes a key's newest version to the one that the lookup gives. */
static bool choose_version(neap_task *task, const neap_table_copy *copy, neap_bytes key, int64_t as_of,
                           neap_version *version, neap_error *error)
{
    if (as_of == NEAP_AS_OF_IN_HAND && version->has_older) {
        neap_event_time time = neap_task_time(task);
        as_of = time.made_up ? NEAP_AS_OF_NOW : time.ms;
        if (neap_version_is_ahead(version, as_of) && neap_task_cause(task))
            as_of = neap_table_expiry_limit(task, as_of);
    }
    return !neap_version_is_ahead(version, as_of) ||
           neap_rows_go_back(&copy->rows, key, as_of, version, error);
}

neap_bytes neap_table_stored_key(neap_task *task, int table, neap_bytes key)
{
    return neap_table_copy_spell(neap_task_table_copy(task, table), key);
}

static bool get(neap_task *task, int table, neap_bytes key, int64_t as_of, neap_bytes *value,
                neap_error *error)
{
    neap_table_copy *copy = neap_task_table_copy(task, table);
    neap_version version;
    key = neap_table_copy_spell(copy, key);
    if (!neap_rows_get(&copy->rows, key, &version, error) ||
        !choose_version(task, copy, key, as_of, &version, error))
        return fail(task, copy);
    *value = version.value;
    return version.exists || copy->source->role == NEAP_STREAM_GLOBAL_TABLE ||
           neap_table_miss_check(task, copy, key, error);
}

static bool seek(neap_task *task, int table, neap_bytes from, bool after, neap_bytes until, int64_t as_of,
                 neap_bytes *key, neap_bytes *value, neap_error *error)
{
    neap_table_copy *copy = neap_task_table_copy(task, table);
    for (neap_version version;; from = *key, after = true) {
        if (!neap_rows_seek(&copy->rows, from, after, key, &version, error))
            return fail(task, copy);
        if (!key->data || (until.data && neap_bytes_compare(*key, until) >= 0)) {
            *key = NEAP_NIL;
            return true;
        }
        *key = neap_table_copy_keep_key(copy, *key);
        if (!choose_version(task, copy, *key, as_of, &version, error))
            return fail(task, copy);
        if ((*value = version.value).data)
            return true;
    }
}

/* `asked` is the key, or the bounds. A get finds no key. */
static bool note(neap_task *task, bool succeeded, lookup what, const neap_bytes asked[2], neap_bytes key,
                 neap_bytes value)
{
    neap_buffer *log = &task->calls.running->run.lookups.entries;
    if (!succeeded || log->size > MOST_LOGGED_BYTES) {
        neap_task_note_conflict(task);
        return succeeded;
    }
    neap_pairs_append(log, (neap_bytes){(const char *)&what, sizeof what}, NEAP_NIL);
    neap_pairs_append(log, asked[0], asked[1]);
    neap_pairs_append(log, key, value);
    return true;
}

bool neap_table_get(neap_task *task, int table, neap_bytes key, int64_t as_of, neap_bytes *value,
                    neap_error *error)
{
    *value = NEAP_NIL;
    bool succeeded = get(task, table, key, as_of, value, error);
    return neap_task_runs_ahead(task) ? note(task, succeeded, (lookup){table, .as_of = as_of},
                                             (neap_bytes[]){key, NEAP_NIL}, NEAP_NIL, *value)
                                      : succeeded;
}

bool neap_table_seek(neap_task *task, int table, neap_bytes from, bool after, neap_bytes until, int64_t as_of,
                     neap_bytes *key, neap_bytes *value, neap_error *error)
{
    *key = NEAP_NIL;
    bool succeeded = seek(task, table, from, after, until, as_of, key, value, error);
    return neap_task_runs_ahead(task) ? note(task, succeeded, (lookup){table, true, after, as_of},
                                             (neap_bytes[]){from, until}, *key, key->data ? *value : NEAP_NIL)
                                      : succeeded;
}

bool neap_lookup_log_holds(const neap_lookup_log *log, neap_task *task)
{
    neap_bytes rest = neap_buffer_bytes(&log->entries), head, unused, from, until, key, value;
    while (neap_pairs_next(&rest, &head, &unused) && neap_pairs_next(&rest, &from, &until) &&
           neap_pairs_next(&rest, &key, &value)) {
        lookup what;
        memcpy(&what, head.data, sizeof what);
        neap_bytes key_now = NEAP_NIL, value_now = NEAP_NIL;
        neap_error error; /* The call meets it when it is made again. */
        if (!(what.is_seek
                  ? seek(task, what.table, from, what.after, until, what.as_of, &key_now, &value_now, &error)
                  : get(task, what.table, from, what.as_of, &value_now, &error)) ||
            !neap_bytes_same(key, key_now) ||
            !((what.is_seek && !key.data) || neap_bytes_same(value, value_now)))
            return false;
    }
    return true;
}

void neap_lookup_log_clear(neap_lookup_log *log)
{
    neap_buffer_free(&log->entries);
}
