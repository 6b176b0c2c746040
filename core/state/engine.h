/* Ordered bytes in one LMDB file, in numbered sections, with one transaction that is always open.
 *
 * The file is made at the first write. Keys are at most NEAP_RESERVED_KEY_LIMIT bytes. Bytes that the engine
 * returns hold until its next write. Its first failure is kept as its fault, and fails every call from then
 * until a reset. Every answer is checked, so damage to the file is such a failure, and never wrong data. If
 * the damage makes LMDB itself crash, the process exits, and the next one gives the file a full check. */
#ifndef NEAP_ENGINE_H
#define NEAP_ENGINE_H

#include "neap/job.h"

/* LMDB keeps what a transaction has touched on the heap, so large writes are split at this size. */
#define NEAP_TRANSACTION_BYTES (16 * NEAP_MIB)
/* The same, where other tasks wait while a commit writes those pages. */
#define NEAP_SLICE_BYTES (4 * NEAP_MIB)

#define NEAP_SECTION_LIMIT 30000
/* Each section has a second one as scratch space, which must be empty at a commit. */
#define NEAP_SCRATCH(section) (NEAP_SECTION_LIMIT + (section))

typedef struct neap_engine neap_engine;

/* Section N is the store of `specs[N]`; the file may have more after those, which are left as they are. A
 * NULL `path` gives an unnamed, temporary file. The engine is empty, and opens a file that exists only at a
 * reset, by when that must have passed rewrite.h. */
neap_engine *neap_engine_create(const char *path, const neap_store_spec *specs, int count, neap_error *error);
void neap_engine_close(neap_engine *engine);
/* Clears the fault, and goes back to the last commit, or with `wipe` to nothing. */
bool neap_engine_reset(neap_engine *engine, bool wipe, neap_error *error);

/* `value` is nil when the key is absent. */
bool neap_engine_get(neap_engine *engine, int section, neap_bytes key, neap_bytes *value, neap_error *error);
/* As neap_store_seek. With `head_only` it gives only the start of a long value, which saves reading the rest.
 */
bool neap_engine_seek(neap_engine *engine, int section, neap_bytes from, bool after, bool head_only,
                      neap_bytes *key, neap_bytes *value, neap_error *error);
/* A nil value deletes. Writes in the order of their keys are the fastest. */
bool neap_engine_write(neap_engine *engine, int section, neap_bytes key, neap_bytes value, neap_error *error);

/* Commits under the old label, if the transaction has reached `limit_bytes`. */
bool neap_engine_make_room(neap_engine *engine, size_t limit_bytes, neap_error *error);
/* Commits under a new label, durably. */
bool neap_engine_commit(neap_engine *engine, neap_bytes label, neap_error *error);

/* Makes the old label nil, for the commits that come before the next new one. */
void neap_engine_void_label(neap_engine *engine);
neap_bytes neap_engine_label(const neap_engine *engine);
int64_t neap_engine_count(const neap_engine *engine, int section);
/* An estimate of the memory that the open transaction holds. */
size_t neap_engine_open_bytes(const neap_engine *engine);

/* NULL when there is none. */
const char *neap_engine_fault(const neap_engine *engine, bool *damage);
/* Records that the engine returned bytes that Neap never wrote. Returns false. */
bool neap_engine_report_damage(neap_engine *engine, neap_error *error);

#endif
