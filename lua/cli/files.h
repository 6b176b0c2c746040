/* Whole files: those on disk, and those that the build puts inside the command. */
#ifndef NEAP_CLI_FILES_H
#define NEAP_CLI_FILES_H

#include "neap/bytes.h"

/* Appends the file's contents. On failure errno says why: EFBIG if there are more than `limit` bytes. */
bool neap_file_read(const char *path, size_t limit, neap_buffer *contents);

typedef struct {
    const char *path; /* Under lua/. NULL ends the list. */
    const char *text;
} neap_bundled_file;

extern const neap_bundled_file neap_bundled_files[];

#endif
