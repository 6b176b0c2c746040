#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define CHUNK_SIZE (16 * NEAP_KIB)

bool neap_file_read(const char *path, size_t limit, neap_buffer *contents)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = 1;
    while (contents->size <= limit &&
           (size = read(file, neap_buffer_reserve(contents, CHUNK_SIZE), CHUNK_SIZE)) > 0)
        contents->size += (size_t)size;
    int cause = size > 0 ? EFBIG : errno;
    (void)close(file);
    errno = cause;
    return size == 0;
}
