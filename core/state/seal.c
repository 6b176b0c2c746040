#include "seal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "neap/bytes.h"

#define SEAL_VERSION 1
#define SEAL_FIELDS 7
#define SEAL_BYTES (SEAL_FIELDS * 8)

static char *seal_path(const char *path)
{
    return neap_format("%s.seal", path);
}

static int open_seal(const char *path, int flags)
{
    char *name = seal_path(path);
    int descriptor = open(name, flags | O_CLOEXEC, 0600);
    free(name);
    return descriptor;
}

static bool describe(const char *path, char seal[SEAL_BYTES])
{
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    const int64_t fields[SEAL_FIELDS] = {SEAL_VERSION,        (int64_t)file.st_ino, file.st_size,
                                         file.st_mtim.tv_sec, file.st_mtim.tv_nsec, file.st_ctim.tv_sec,
                                         file.st_ctim.tv_nsec};
    for (size_t i = 0; i < SEAL_FIELDS; i++)
        neap_int64_write(seal + 8 * i, fields[i]);
    return true;
}

void neap_seal_write(const char *path)
{
    char seal[SEAL_BYTES];
    /* Overwriting needs no new block, so it works on a full disk too. */
    int descriptor = describe(path, seal) ? open_seal(path, O_WRONLY | O_CREAT) : -1;
    if (descriptor < 0)
        return;
    if (write(descriptor, seal, sizeof seal) != sizeof seal)
        neap_seal_remove(path);
    close(descriptor);
}

bool neap_seal_holds(const char *path)
{
    char now[SEAL_BYTES], noted[SEAL_BYTES];
    int descriptor = describe(path, now) ? open_seal(path, O_RDONLY) : -1;
    if (descriptor < 0)
        return false;
    bool holds = read(descriptor, noted, sizeof noted) == sizeof noted && memcmp(now, noted, sizeof now) == 0;
    close(descriptor);
    return holds;
}

void neap_seal_remove(const char *path)
{
    char *name = seal_path(path);
    unlink(name);
    free(name);
}
