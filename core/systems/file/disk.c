#include "disk.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define SAMPLE_BYTES (16 * NEAP_KIB)

bool neap_disk_write(int descriptor, neap_bytes bytes)
{
    while (bytes.size > 0) {
        ssize_t written = write(descriptor, bytes.data, bytes.size);
        if (written >= 0)
            bytes = (neap_bytes){bytes.data + written, bytes.size - (size_t)written};
        else if (errno == EAGAIN)
            (void)poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool neap_disk_sync_name(const char *path)
{
    char *copy = neap_strdup(path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Some file systems cannot sync a folder, and some folders may be written but not listed. */
    bool synced = folder < 0 ? errno == EACCES : fsync(folder) == 0 || errno == EINVAL;
    int cause = errno;
    if (folder >= 0)
        close(folder);
    free(copy);
    errno = cause;
    return synced;
}

/* Each step is a bijection of the sum, so a change to any one word always shows. */
static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15;
    return sum ^ sum >> 32;
}

uint64_t neap_checksum(neap_bytes bytes)
{
    uint64_t sum = mix(1, bytes.size);
    size_t at = 0;
    for (; at + 8 <= bytes.size; at += 8)
        sum = mix(sum, (uint64_t)neap_int64_read(bytes.data + at));
    for (; at < bytes.size; at++)
        sum = mix(sum, (unsigned char)bytes.data[at]);
    return sum;
}

bool neap_disk_fingerprint(int descriptor, int64_t length, uint64_t *fingerprint)
{
    char ends[2 * SAMPLE_BYTES];
    ssize_t size = length < (int64_t)SAMPLE_BYTES ? length : (ssize_t)SAMPLE_BYTES;
    errno = ENODATA;
    if (pread(descriptor, ends, (size_t)size, 0) != size ||
        pread(descriptor, ends + size, (size_t)size, length - size) != size)
        return false;
    *fingerprint = neap_checksum((neap_bytes){ends, 2 * (size_t)size});
    return true;
}
