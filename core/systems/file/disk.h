/* Writing files durably, and recognising them later. A function that fails leaves the cause in errno. */
#ifndef NEAP_FILE_DISK_H
#define NEAP_FILE_DISK_H

#include <sys/stat.h>

#include "neap/bytes.h"

static inline bool neap_disk_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Waits for room, even if the descriptor is non-blocking. */
bool neap_disk_write(int descriptor, neap_bytes bytes);
/* Makes the name of the file at `path` durable. */
bool neap_disk_sync_name(const char *path);

/* Catches accidents, not forgery. It is stored, so it must never change. */
uint64_t neap_checksum(neap_bytes bytes);
/* A checksum of both ends of a file's first `length` bytes. False if it is shorter, or cannot be read. */
bool neap_disk_fingerprint(int descriptor, int64_t length, uint64_t *fingerprint);

#endif
