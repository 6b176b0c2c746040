/* `neap new`: writes out cli/template/, and the API's stubs for editors. */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "command.h"

#define NAME_MARK "JOB_NAME"
#define NAME_LIMIT 100
#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+/"

/* Where each bundled folder goes. The template's .luarc.json names the second. */
static const struct {
    const char *from, *to;
} places[] = {{"cli/template/", ""}, {"neap/meta/", ".neap/meta/"}};

/* Makes every folder that `path` names before a slash. */
static bool make_folders(char *path, neap_error *error)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return neap_fail(error, "cannot create %s: %s", path, strerror(errno));
        *slash = '/';
    }
    return true;
}

/* A fresh `git init` does not count against it. */
static bool check_empty(const char *folder, neap_error *error)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return errno == ENOENT ||
               neap_fail(error, "cannot use %s: %s; name a new folder", folder, strerror(errno));
    bool empty = true;
    for (const struct dirent *entry; empty && (entry = readdir(entries));)
        empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") || !strcmp(entry->d_name, ".git");
    (void)closedir(entries);
    return empty || neap_fail(error, "%s is not empty; name a new folder", folder);
}

/* The folder's own name, in the characters that Kafka allows. */
static char *job_name(const char *folder)
{
    char *path = realpath(folder, NULL);
    char *name = neap_format("%.*s", NAME_LIMIT, path ? basename(path) : "");
    free(path);
    bool has_word = false;
    for (char *at = name; *at; at++) {
        has_word = has_word || isalnum((unsigned char)*at);
        if (!isalnum((unsigned char)*at) && !strchr("._", *at))
            *at = '-';
    }
    if (has_word)
        return name;
    free(name);
    return neap_strdup("my-job");
}

static bool write_file(const char *path, const char *text, const char *name, neap_error *error)
{
    FILE *file = fopen(path, "wxe");
    if (!file)
        return neap_fail(error, "cannot create %s: %s", path, strerror(errno));
    for (const char *mark; (mark = strstr(text, NAME_MARK)); text = mark + strlen(NAME_MARK))
        (void)fprintf(file, "%.*s%s", (int)(mark - text), text, name);
    (void)fputs(text, file);
    bool written = !ferror(file);
    return (fclose(file) == 0 && written) || neap_fail(error, "cannot write %s: %s", path, strerror(errno));
}

static bool write_job(const char *folder, neap_error *error)
{
    char *root = neap_format("%s/", folder);
    bool written = make_folders(root, error);
    char *name = job_name(folder);
    for (const neap_embedded_file *file = neap_bundled_files; written && file->path; file++) {
        for (size_t i = 0; i < NEAP_COUNT(places); i++) {
            if (strncmp(file->path, places[i].from, strlen(places[i].from)) != 0)
                continue;
            char *path = neap_format("%s%s%s", root, places[i].to, file->path + strlen(places[i].from));
            written = make_folders(path, error) && write_file(path, file->text, name, error);
            free(path);
        }
    }
    free(name);
    free(root);
    return written;
}

int neap_command_new(const neap_options *options)
{
    const char *folder = options->operand;
    neap_error error;
    if (!check_empty(folder, &error))
        return neap_complain(NEAP_EXIT_USAGE, &error);
    if (!write_job(folder, &error))
        return neap_complain(NEAP_EXIT_FAILED, &error);

    const char *quote = !folder[strspn(folder, SHELL_SAFE)] ? "" : strchr(folder, '\'') ? "\"" : "'";
    neap_say("Wrote a job to %s. Next:\n\n"
             "  cd %s%s%s\n"
             "  neap test\n"
             "  neap run . --input orders=orders.jsonl\n\n"
             "Add `--watch --until never` to keep it running while you edit task.lua and append to "
             "orders.jsonl.",
             folder, quote, folder, quote);
    return NEAP_EXIT_CLEAN;
}
