/* Whole files: those on disk, and those that the build puts inside the command. */
#ifndef NEAP_CLI_FILES_H
#define NEAP_CLI_FILES_H

#include "neap/bytes.h"
#include "neap/embedded.h"

/* Appends the file's contents. On failure errno says why: EFBIG if there are more than `limit` bytes. */
bool neap_file_read(const char *path, size_t limit, neap_buffer *contents);

/* By their paths under lua/. */
extern const neap_embedded_file neap_bundled_files[];

#endif
