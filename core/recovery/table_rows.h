/* The versions of a table's rows, in the stores of one state. docs/formats.md has the layout.
 *
 * A key's versions are in order of time, and of two with the same time the later in the log stays. A delete
 * is a version too, but its time may come from another clock than the rows' do. So the log's order decides
 * between the two kinds: a delete replaces the versions that are not before it, and so does the row that
 * follows a delete. A version with a made-up time hides all others, until the next one replaces it.
 *
 * A failure is the state's fault. Keys are at most NEAP_KEY_LIMIT bytes. */
#ifndef NEAP_TABLE_ROWS_H
#define NEAP_TABLE_ROWS_H

#include "neap/event_time.h"
#include "state.h"

#define NEAP_ROW_STORES 3
extern const neap_store_spec neap_row_stores[NEAP_ROW_STORES];

typedef struct {
    neap_store *newest; /* By key, so that most lookups are one look in a hash table. */
    neap_store *older;  /* By key, and then by the time of the version that followed. */
    neap_store *ends;   /* The same by that time, and the deletes by their own. */
    int64_t due_ms;     /* Nothing ends before this. */
    int64_t dropped_ms; /* Lookups before this may lack a version; NEAP_NO_TIME if none can. */
    neap_buffer packed;
} neap_rows;

/* Its value holds until the next call on any store. */
typedef struct {
    bool exists;
    neap_bytes value; /* Nil for a delete. */
    neap_event_time time;
    bool has_older;
} neap_version;

/* For a state that was opened with neap_row_stores. */
void neap_rows_init(neap_rows *rows, neap_state *state, int64_t dropped_ms);
void neap_rows_free(neap_rows *rows);

/* A nil value deletes. `is_new` tells that the key had no version. */
bool neap_rows_add(neap_rows *rows, neap_bytes key, neap_event_time time, neap_bytes value, bool *is_new,
                   neap_error *error);

/* These two give a key's newest version, the second as neap_store_seek does. */
bool neap_rows_get(const neap_rows *rows, neap_bytes key, neap_version *version, neap_error *error);
bool neap_rows_seek(const neap_rows *rows, neap_bytes from, bool after, neap_bytes *key,
                    neap_version *version, neap_error *error);
/* Whether a lookup at that time would go back from a key's newest version. */
static inline bool neap_version_is_ahead(const neap_version *newest, int64_t at_ms)
{
    return newest->has_older && !newest->time.made_up && at_ms < newest->time.ms;
}
/* For such a lookup: the version at that time, or else the earliest row. `key` may not lie in a store. */
bool neap_rows_go_back(const neap_rows *rows, neap_bytes key, int64_t at_ms, neap_version *version,
                       neap_error *error);

/* Drops up to `budget` of the versions that no lookup at `horizon_ms` or later would give. */
bool neap_rows_drop(neap_rows *rows, int64_t horizon_ms, size_t budget, neap_error *error);

#endif
