#include "watch.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host.h"

/* How long it must be quiet after: a rename, which is whole at once; a write in place or a removal, which an
 * editor may follow with more; and a write whose file is still open. */
#define AFTER_RENAME_MS 50
#define AFTER_CLOSE_MS 250
#define WHILE_OPEN_MS 2000

#define LINK_LIMIT 40
#define SOURCE_LIMIT (256 * NEAP_MIB)
/* Folders report no writes, so that a busy output or log beside the code costs nothing. */
#define FOLDER_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_ONLYDIR)
#define FILE_EVENTS (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB)

typedef struct file {
    struct file *next;
    char *path;
    bool readable, wanted;
    neap_buffer contents;
} file;

/* A name in a watched folder, or with an empty name a watched file. */
typedef struct interest {
    struct interest *next;
    char *name;
    int id;
} interest;

struct neap_watch {
    int descriptor;
    file *files;
    interest *interests;
    int64_t quiet_ms, quiet_if_closed_ms;
    bool warned;
};

neap_watch *neap_watch_create(neap_error *error)
{
    int descriptor = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (descriptor < 0) {
        neap_error_set(error, "--watch: %s; raise fs.inotify.max_user_instances, or reload with SIGHUP",
                       strerror(errno));
        return NULL;
    }
    neap_watch *watch = neap_alloc(1, sizeof *watch);
    *watch = (neap_watch){.descriptor = descriptor, .quiet_ms = NEAP_NEVER};
    return watch;
}

/* A NULL `name` matches any. */
static bool is_interested(const neap_watch *watch, int id, const char *name)
{
    for (const interest *each = watch->interests; each; each = each->next)
        if (each->id == id && (!name || strcmp(each->name, name) == 0))
            return true;
    return false;
}

static void take_interest(neap_watch *watch, const char *path, const char *name)
{
    int id = inotify_add_watch(watch->descriptor, *path ? path : "/", *name ? FOLDER_EVENTS : FILE_EVENTS);
    if (id < 0 && (errno == ENOSPC || errno == ENOMEM) && !watch->warned) {
        watch->warned = true;
        neap_log(NEAP_LOG_WARN, "cannot watch %s; raise fs.inotify.max_user_watches, or reload with SIGHUP",
                 path);
    }
    if (id < 0 || is_interested(watch, id, name))
        return;
    interest *added = neap_alloc(1, sizeof *added);
    *added = (interest){watch->interests, neap_strdup(name), id};
    watch->interests = added;
}

/* Watches each step of `path`, which is relative to `folder`; the root folder is "". */
static void follow(neap_watch *watch, const char *folder, const char *path, int links)
{
    path += strspn(path, "/");
    size_t name_size = strcspn(path, "/");
    if (name_size == 0 || links > LINK_LIMIT)
        return;
    char *entry = neap_format("%s/%.*s", folder, (int)name_size, path);
    const char *rest = path + name_size;
    take_interest(watch, folder, entry + strlen(folder) + 1);

    struct stat status;
    mode_t mode = lstat(entry, &status) == 0 ? status.st_mode : 0;
    if (S_ISLNK(mode)) {
        char *target = neap_alloc(PATH_MAX + 1, 1);
        if (readlink(entry, target, PATH_MAX) > 0) {
            char *onward = neap_format("%s%s", target, rest);
            follow(watch, *target == '/' ? "" : folder, onward, links + 1);
            free(onward);
        }
        free(target);
    } else if (S_ISDIR(mode)) {
        follow(watch, entry, rest, links);
    } else if (S_ISREG(mode)) {
        take_interest(watch, entry, "");
    }
    free(entry);
}

/* Paths may lead elsewhere now. */
static void follow_all(neap_watch *watch)
{
    interest *old = watch->interests;
    watch->interests = NULL;
    for (const file *each = watch->files; each; each = each->next)
        follow(watch, "", each->path, 0);
    for (interest *next; old; old = next) {
        next = old->next;
        if (!is_interested(watch, old->id, NULL))
            (void)inotify_rm_watch(watch->descriptor, old->id);
        free(old->name);
        free(old);
    }
}

/* Returns whether it changed. */
static bool reread(file *source)
{
    neap_buffer contents = {0};
    struct stat status;
    /* Reading a pipe would take what the host is about to read. */
    bool readable = stat(source->path, &status) == 0 && S_ISREG(status.st_mode) &&
                    neap_read_whole_file(source->path, SOURCE_LIMIT, &contents);
    bool changed = readable != source->readable ||
                   !neap_bytes_equal(neap_buffer_bytes(&contents), neap_buffer_bytes(&source->contents));
    neap_buffer_free(&source->contents);
    source->contents = contents;
    source->readable = readable;
    return changed;
}

void neap_watch_add(void *argument, const char *path)
{
    neap_watch *watch = argument;
    if (!watch)
        return;
    for (file *each = watch->files; each; each = each->next) {
        if (strcmp(each->path, path) == 0) {
            each->wanted = true;
            return;
        }
    }
    file *added = neap_alloc(1, sizeof *added);
    *added = (file){.next = watch->files, .path = neap_strdup(path), .wanted = true};
    watch->files = added;
    follow(watch, "", path, 0);
    (void)reread(added);
}

/* A NULL `host` keeps none. */
void neap_watch_narrow(neap_watch *watch, const neap_host *host)
{
    if (!watch)
        return;
    for (file *each = watch->files; each; each = each->next)
        each->wanted = false;
    if (host)
        neap_lua_each_file(host, neap_watch_add, watch);
    for (file **slot = &watch->files, *each; (each = *slot);) {
        if (each->wanted) {
            slot = &each->next;
            continue;
        }
        *slot = each->next;
        neap_buffer_free(&each->contents);
        free(each->path);
        free(each);
    }
    follow_all(watch);
}

void neap_watch_destroy(neap_watch *watch)
{
    if (!watch)
        return;
    neap_watch_narrow(watch, NULL);
    (void)close(watch->descriptor);
    free(watch);
}

int neap_watch_descriptor(const neap_watch *watch)
{
    return watch ? watch->descriptor : -1;
}

static int64_t later(int64_t a_ms, int64_t b_ms)
{
    return a_ms > b_ms ? a_ms : b_ms;
}

/* A close ends the long wait for an open file. Nothing else shortens a wait. */
static void postpone(neap_watch *watch, uint32_t events, int64_t now_ms)
{
    int64_t delay_ms = events & IN_MOVED_TO ? AFTER_RENAME_MS : AFTER_CLOSE_MS;
    watch->quiet_if_closed_ms = later(watch->quiet_if_closed_ms, now_ms + delay_ms);
    if (events & IN_MODIFY)
        watch->quiet_ms = now_ms + WHILE_OPEN_MS;
    else if (events & IN_CLOSE_WRITE || watch->quiet_ms == NEAP_NEVER)
        watch->quiet_ms = watch->quiet_if_closed_ms;
    else
        watch->quiet_ms = later(watch->quiet_ms, watch->quiet_if_closed_ms);
}

void neap_watch_read(neap_watch *watch, int64_t now_ms)
{
    _Alignas(struct inotify_event) char events[16 * NEAP_KIB];
    bool moved = false;
    ssize_t size = read(watch->descriptor, events, sizeof events);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (event->mask & IN_IGNORED ||
            !(event->mask & IN_Q_OVERFLOW || is_interested(watch, event->wd, event->len ? event->name : "")))
            continue;
        /* A file that is replaced loses a link, which is no sign of more to come. */
        postpone(watch, event->mask & IN_ATTRIB ? IN_MOVED_TO : event->mask, now_ms);
        moved = moved || !(event->mask & FILE_EVENTS);
    }
    if (moved)
        follow_all(watch);
}

int64_t neap_watch_quiet_ms(const neap_watch *watch)
{
    return watch ? watch->quiet_ms : NEAP_NEVER;
}

bool neap_watch_take_changes(neap_watch *watch)
{
    if (!watch)
        return false;
    watch->quiet_ms = NEAP_NEVER;
    bool changed = false;
    for (file *each = watch->files; each; each = each->next)
        changed = reread(each) || changed;
    return changed;
}
