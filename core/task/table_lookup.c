#include "neap/table.h"
#include "table_expiry.h"
#include "table_miss.h"
#include "task.h"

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

bool neap_table_get(neap_task *task, int table, neap_bytes key, int64_t as_of, neap_bytes *value,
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

bool neap_table_seek(neap_task *task, int table, neap_bytes from, bool after, neap_bytes until, int64_t as_of,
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
