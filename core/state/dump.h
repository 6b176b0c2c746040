/* Reads an LMDB file in a child process, which sends its records down a pipe. So a damaged file can crash
 * only the child. Zeroed is stopped. */
#ifndef NEAP_DUMP_H
#define NEAP_DUMP_H

#include <lmdb.h>
#include <stdio.h>

#include "neap/bytes.h"

typedef struct {
    pid_t child;
    FILE *pipe;
    neap_buffer record;
} neap_dump;

/* Starts at the key `from`, or if that is empty at the first. Returns an errno. */
int neap_dump_start(neap_dump *dump, const char *path, size_t file_bytes, MDB_val from);
/* Waits for the next record, which holds until the next call. After the last it returns MDB_NOTFOUND. Any
 * other negative code means damage. An errno, as when the child was killed, says nothing about the file. */
int neap_dump_next(neap_dump *dump, MDB_val *key, MDB_val *data);
void neap_dump_stop(neap_dump *dump);

#endif
