#include "host/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOURCE_LIMIT (64 * NEAP_MIB)
#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

typedef struct source {
    struct source *next;
    char *name; /* A file's absolute path, or a stand-in's module. */
    bool is_stand_in, exists, was_used;
    neap_buffer text;
    uint64_t hash; /* 0 until it is needed. */
} source;

struct neap_sources {
    source *first;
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
    if (entry->exists)
        neap_buffer_append(&entry->text, text.data, text.size);
    return sources->first = entry;
}

static neap_bytes text_of(const source *entry)
{
    return entry && entry->exists ? neap_buffer_bytes(&entry->text) : NEAP_NIL;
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
    sources->job_path = find_job_file(options->path);
    sources->working_directory = getcwd(NULL, 0);
    if (!sources->working_directory)
        sources->working_directory = neap_strdup(".");
    sources->before_open = options->before_open;
    sources->before_open_argument = options->before_open_argument;

    for (size_t i = options->stand_in_count; i-- > 0;) {
        const neap_stand_in *stand_in = &options->stand_ins[i];
        if (!find(sources, stand_in->name, true))
            add(sources, stand_in->name, true, stand_in->source)->exists = true;
    }
    return sources;
}

neap_sources *neap_sources_copy(const neap_sources *sources)
{
    neap_sources *copy = neap_alloc(1, sizeof *copy);
    *copy = *sources;
    copy->first = NULL;
    copy->job_path = neap_strdup(sources->job_path);
    copy->working_directory = neap_strdup(sources->working_directory);
    for (const source *entry = sources->first; entry; entry = entry->next)
        add(copy, entry->name, entry->is_stand_in, text_of(entry))->was_used = entry->was_used;
    return copy;
}

void neap_sources_destroy(neap_sources *sources)
{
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
    if (entry)
        entry->was_used = true;
    return text_of(entry);
}

neap_bytes neap_sources_stand_in(neap_sources *sources, const char *name)
{
    return use(find(sources, name, true));
}

void neap_sources_absolute(const neap_sources *sources, const char *path, neap_buffer *out)
{
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    if (*path == '/')
        neap_buffer_printf(out, "%s", path);
    else if (*path == '\0' || strcmp(path, ".") == 0)
        neap_buffer_printf(out, "%s", sources->working_directory);
    else
        neap_buffer_printf(out, "%s/%s", sources->working_directory, path);
}

/* Returns 0, or the cause as an errno. */
static int read_file(const char *path, neap_buffer *text)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    const size_t step = 16 * NEAP_KIB;
    ssize_t got = 0;
    while (text->size <= SOURCE_LIMIT && (got = read(file, neap_buffer_reserve(text, step), step)) > 0)
        text->size += (size_t)got;
    int cause = text->size > SOURCE_LIMIT ? EFBIG : got < 0 ? errno : 0;
    close(file);
    return cause;
}

static source *open_source(neap_sources *sources, const char *path, int *cause)
{
    if (sources->before_open)
        sources->before_open(sources->before_open_argument, path);
    neap_buffer text = {0};
    *cause = read_file(path, &text);
    bool missing = *cause == ENOENT || *cause == ENOTDIR || *cause == EISDIR;
    source *entry = NULL;
    if (*cause == 0 || missing)
        entry = add(sources, path, false, missing ? NEAP_NIL : neap_buffer_bytes(&text));
    neap_buffer_free(&text);
    return entry;
}

bool neap_sources_read(neap_sources *sources, const char *path, neap_bytes *text, neap_error *error)
{
    neap_buffer absolute = {0};
    neap_sources_absolute(sources, path, &absolute);
    int cause = 0;
    source *entry = find(sources, absolute.data, false);
    if (!entry)
        entry = open_source(sources, absolute.data, &cause);
    neap_buffer_free(&absolute);
    *text = use(entry);
    return entry || neap_fail(error, "cannot read %s: %s", path, strerror(cause));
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
    for (source *entry = sources->first; entry; entry = entry->next) {
        if (!entry->exists || !entry->was_used)
            continue;
        if (!entry->hash) {
            entry->hash = FNV_BASIS;
            for (size_t i = 0; i < entry->text.size; i++)
                entry->hash = (entry->hash ^ (unsigned char)entry->text.data[i]) * FNV_PRIME;
        }
        sum += entry->hash;
    }
    snprintf(sources->hash, sizeof sources->hash, "%012" PRIx64,
             (sum ^ sum >> 48) & ((UINT64_C(1) << 48) - 1));
    return sources->hash;
}
