#include "neap/state_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "neap/log.h"

#define FOLDER_VERSION 1
#define IDENTITY_FILE "neap-folder" /* The lock is on this file too. */
#define IDENTITY_PREFIX "neap state folder "

static bool make_folders(char *path, neap_error *error)
{
    for (char *end = path + 1;; end++) {
        char separator = *end;
        if (separator != '/' && separator != '\0')
            continue;
        *end = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, 0700) != 0 && errno != EEXIST)
            return neap_fail(error, "cannot create the state folder %s: %s; choose another with --state-dir",
                             path, strerror(errno));
        *end = separator;
        if (separator == '\0')
            return true;
    }
}

/* Leaves `folder->lock` at -1 if another process holds it. */
static bool try_lock(neap_state_folder *folder, neap_error *error)
{
    char *name = neap_format("%s/" IDENTITY_FILE, folder->path);
    int descriptor = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int code = descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) != 0 ? errno : 0;
    free(name);
    if (code == 0)
        folder->lock = descriptor;
    else if (descriptor >= 0)
        close(descriptor);
    return code == 0 || code == EWOULDBLOCK ||
           neap_fail(error, "cannot lock the state folder %s: %s; choose another with --state-dir",
                     folder->path, strerror(code));
}

static bool identify(neap_state_folder *folder, neap_error *error)
{
    char text[128] = {0};
    ssize_t size = pread(folder->lock, text, sizeof text - 1, 0);
    if (size < 0)
        return neap_fail(error, "cannot read the state folder %s: %s", folder->path, strerror(errno));
    if (strncmp(text, IDENTITY_PREFIX, strlen(IDENTITY_PREFIX)) == 0) {
        char *rest;
        long version = strtol(text + strlen(IDENTITY_PREFIX), &rest, 10);
        if (version > FOLDER_VERSION)
            return neap_fail(
                error,
                "the state folder %s has format version %ld, which is newer than this Neap's %d; "
                "upgrade Neap, or use another --state-dir",
                folder->path, version, FOLDER_VERSION);
        if (*rest == '\n' && strspn(rest + 1, "0123456789abcdef") == NEAP_ID_SIZE - 1)
            memcpy(folder->previous_id, rest + 1, NEAP_ID_SIZE - 1);
    }
    if (size > 0 && !folder->previous_id[0])
        neap_log(NEAP_LOG_WARN, "%s/" IDENTITY_FILE " is damaged, and is written again", folder->path);

    /* A lost id costs at most the wait for an orphaned transaction, so this is not synced. */
    neap_text_random_id(folder->id);
    size = dprintf(folder->lock, IDENTITY_PREFIX "%d\n%s\n", FOLDER_VERSION, folder->id);
    return (size >= 0 && ftruncate(folder->lock, size) == 0) ||
           neap_fail(
               error,
               "cannot write to the state folder %s: %s; free some space, or choose another with --state-dir",
               folder->path, strerror(errno));
}

bool neap_state_folder_claim(neap_state_folder *folder, const char *root, const char *group, bool shared,
                             neap_error *error)
{
    *folder = (neap_state_folder){.lock = -1};
    bool ok = true;
    for (int number = 0; ok && folder->lock < 0; number++) {
        free(folder->path);
        folder->path = neap_format("%s/%s/%d", root, group, number);
        ok = make_folders(folder->path, error) && try_lock(folder, error);
        if (ok && folder->lock < 0 && !shared)
            ok = neap_fail(error,
                           "the state folder %s is in use by another process; stop that one, or choose "
                           "another --state-dir",
                           folder->path);
    }
    if (ok && identify(folder, error))
        return true;
    neap_state_folder_release(folder);
    return false;
}

void neap_state_folder_release(neap_state_folder *folder)
{
    if (folder->path && folder->lock >= 0)
        close(folder->lock);
    free(folder->path);
    *folder = (neap_state_folder){.lock = -1};
}
