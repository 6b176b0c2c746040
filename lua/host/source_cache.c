#include "source_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>

#include "neap/text.h"

#define SOURCE_LIMIT (64 * NEAP_MIB)

typedef struct source {
    struct source *next;
    char *name; /* A file's absolute path, or a stand-in's module. */
    bool is_stand_in, exists, was_used;
    neap_buffer text;
    unsigned hash;
} source;

struct neap_sources {
    int users;
    source *first;
    neap_buffer absolute;
    char *job_path;
    char *working_directory;
    neap_file_visitor *before_open;
    void *before_open_argument;
    char hash[13];
};

static source *find(const neap_sources *sources, const char *name, bool is_stand_in)
{
    source *entry = sources->first;
    while (entry && (entry->is_stand_in != is_stand_in || strcmp(entry->name, name) != 0))
        entry = entry->next;
    return entry;
}

static source *add(neap_sources *sources, const char *name, bool is_stand_in, neap_bytes text)
{
    source *entry = neap_alloc(1, sizeof *entry);
    *entry = (source){sources->first, neap_strdup(name), is_stand_in, .exists = text.data != NULL};
    neap_buffer_append(&entry->text, text.data, text.size);
    HASH_VALUE(entry->text.data, (unsigned)text.size, entry->hash);
    return sources->first = entry;
}

static char *find_job_file(const char *path)
{
    struct stat status;
    size_t size = strlen(path);
    if (size == 0 || stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return neap_strdup(path);
    if (strcmp(path, ".") == 0)
        return neap_strdup("job.lua");
    return neap_format("%s%sjob.lua", path, path[size - 1] == '/' ? "" : "/");
}

neap_sources *neap_sources_create(const neap_lua_options *options)
{
    neap_sources *sources = neap_alloc(1, sizeof *sources);
    sources->users = 1;
    sources->job_path = find_job_file(options->path);
    sources->working_directory = getcwd(NULL, 0);
    if (!sources->working_directory)
        sources->working_directory = neap_strdup(".");
    sources->before_open = options->before_open;
    sources->before_open_argument = options->before_open_argument;

    for (size_t i = 0; i < options->stand_in_count; i++) /* `find` meets the later of two first. */
        add(sources, options->stand_ins[i].name, true, options->stand_ins[i].source)->exists = true;
    return sources;
}

neap_sources *neap_sources_share(neap_sources *sources)
{
    sources->users++;
    return sources;
}

void neap_sources_release(neap_sources *sources)
{
    if (--sources->users > 0)
        return;
    neap_buffer_free(&sources->absolute);
    for (source *entry = sources->first, *next; entry; entry = next) {
        next = entry->next;
        free(entry->name);
        neap_buffer_free(&entry->text);
        free(entry);
    }
    free(sources->job_path);
    free(sources->working_directory);
    free(sources);
}

const char *neap_sources_job_path(const neap_sources *sources)
{
    return sources->job_path;
}

static neap_bytes use(source *entry)
{
    if (!entry || !entry->exists)
        return NEAP_NIL;
    entry->was_used = true;
    return neap_buffer_bytes(&entry->text);
}

neap_bytes neap_sources_stand_in(neap_sources *sources, const char *name)
{
    return use(find(sources, name, true));
}

const char *neap_sources_absolute(neap_sources *sources, const char *path)
{
    neap_buffer *out = &sources->absolute;
    out->size = 0;
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    if (*path == '/')
        neap_buffer_printf(out, "%s", path);
    else if (*path == '\0' || strcmp(path, ".") == 0)
        neap_buffer_printf(out, "%s", sources->working_directory);
    else
        neap_buffer_printf(out, "%s/%s", sources->working_directory, path);
    return out->data;
}

bool neap_read_whole_file(const char *path, size_t limit, neap_buffer *contents)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const size_t step = 16 * NEAP_KIB;
    ssize_t size = 1;
    while (contents->size <= limit && (size = read(file, neap_buffer_reserve(contents, step), step)) > 0)
        contents->size += (size_t)size;
    int cause = size > 0 ? EFBIG : errno;
    (void)close(file);
    errno = cause;
    return size == 0;
}

bool neap_sources_read(neap_sources *sources, const char *path, neap_bytes *text, neap_error *error)
{
    const char *absolute = neap_sources_absolute(sources, path);
    source *entry = find(sources, absolute, false);
    if (!entry) {
        if (sources->before_open)
            sources->before_open(sources->before_open_argument, absolute);
        neap_buffer contents = {0};
        if (neap_read_whole_file(absolute, SOURCE_LIMIT, &contents))
            entry = add(sources, absolute, false, neap_buffer_bytes(&contents));
        else if (errno == ENOENT || errno == ENOTDIR || errno == EISDIR)
            entry = add(sources, absolute, false, NEAP_NIL);
        else
            neap_error_set(error, "cannot read %s: %s", path, strerror(errno));
        neap_buffer_free(&contents);
    }
    *text = use(entry);
    return entry != NULL;
}

bool neap_sources_read_beside(neap_sources *sources, const char *path, neap_bytes *text, neap_error *error)
{
    char *name = neap_strdup(path);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    *text = neap_sources_stand_in(sources, name);
    free(name);
    if (text->data)
        return true;
    char *whole = neap_path_beside(sources->job_path, path);
    bool readable = neap_sources_read(sources, whole, text, error);
    free(whole);
    return readable;
}

void neap_sources_each(const neap_sources *sources, neap_file_visitor *visit, void *argument)
{
    for (const source *entry = sources->first; entry; entry = entry->next)
        if (!entry->is_stand_in)
            visit(argument, entry->name);
}

const char *neap_sources_hash(neap_sources *sources)
{
    uint64_t sum = 0; /* A sum, so that the order of loading does not matter. */
    for (const source *entry = sources->first; entry; entry = entry->next)
        if (entry->was_used)
            sum += (uint64_t)entry->text.size << 32 | entry->hash;
    snprintf(sources->hash, sizeof sources->hash, "%012" PRIx64, sum & ((UINT64_C(1) << 48) - 1));
    return sources->hash;
}
