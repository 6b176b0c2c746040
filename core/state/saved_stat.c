#include "saved_stat.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hash.h"

#define VERSION 1
#define FIELDS 7
#define SAVED_BYTES (FIELDS * 8)

static const char *name_for(const char *path, char name[PATH_MAX])
{
    return snprintf(name, PATH_MAX, "%s.seal", path) < PATH_MAX ? name : "";
}

static bool describe(const char *path, char now[SAVED_BYTES])
{
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    const int64_t fields[FIELDS] = {VERSION,
                                    (int64_t)file.st_ino,
                                    file.st_size,
                                    file.st_mtim.tv_sec,
                                    file.st_mtim.tv_nsec,
                                    file.st_ctim.tv_sec,
                                    file.st_ctim.tv_nsec};
    for (size_t i = 0; i < FIELDS; i++)
        neap_int64_write(now + 8 * i, fields[i]);
    return true;
}

void neap_saved_stat_write(const char *path)
{
    char name[PATH_MAX], now[SAVED_BYTES];
    /* Overwriting needs no new block, so it works on a full disk too. */
    int descriptor =
        describe(path, now) ? open(name_for(path, name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (descriptor < 0)
        return;
    if (write(descriptor, now, sizeof now) != sizeof now)
        unlink(name);
    close(descriptor);
}

uint64_t neap_saved_stat_check(const char *path)
{
    char name[PATH_MAX], now[SAVED_BYTES], saved[SAVED_BYTES];
    int descriptor = describe(path, now) ? open(name_for(path, name), O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return 0;
    bool matches =
        read(descriptor, saved, sizeof saved) == sizeof saved && memcmp(now, saved, sizeof now) == 0;
    close(descriptor);
    return matches ? neap_hash((neap_bytes){now, sizeof now}, 0) | 1 : 0;
}

void neap_saved_stat_remove(const char *path)
{
    char name[PATH_MAX];
    unlink(name_for(path, name));
}
