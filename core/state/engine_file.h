/* The file under an engine: creating it, mapping it with room to grow, and removing it. Functions that return
 * an int give LMDB's code, which is 0 or may be an errno. */
#ifndef NEAP_ENGINE_FILE_H
#define NEAP_ENGINE_FILE_H

#include <lmdb.h>

#include "neap/bytes.h"

typedef struct {
    char *path;    /* NULL for a temporary file. */
    int temporary; /* Keeps an unnamed file alive while it is not mapped; or -1. */
    MDB_env *env;  /* NULL while it is not mapped. */
    size_t page_bytes;
    size_t remap_at_bytes;
    bool name_synced;
} neap_engine_file;

void neap_engine_file_init(neap_engine_file *file, const char *path);
void neap_engine_file_close(neap_engine_file *file);

bool neap_engine_file_exists(const neap_engine_file *file);
/* Creates the file if need be. */
int neap_engine_file_map(neap_engine_file *file);
/* No transaction may be open. */
void neap_engine_file_unmap(neap_engine_file *file);
/* Whether it has grown so much that it should be mapped again. */
bool neap_engine_file_is_cramped(const neap_engine_file *file);
/* Ends `txn` either way. Without `durable`, a power cut may undo the commit, but only as a whole. */
int neap_engine_file_commit(neap_engine_file *file, MDB_txn *txn, bool durable);
int neap_engine_file_remove(neap_engine_file *file);
/* Its path, or for a temporary file its folder. */
const char *neap_engine_file_place(const neap_engine_file *file);

#endif
