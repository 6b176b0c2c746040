/* The source text of one version of a job's code.
 *
 * A path is opened once, and what it held, or that it was missing, is remembered. So a respawned host
 * gets the same code, whatever has since happened to the files. */
#ifndef NEAP_LUA_SOURCE_CACHE_H
#define NEAP_LUA_SOURCE_CACHE_H

#include "host.h"

typedef struct neap_sources neap_sources;

neap_sources *neap_sources_create(const neap_lua_options *options);
/* Each user releases them. */
neap_sources *neap_sources_share(neap_sources *sources);
void neap_sources_release(neap_sources *sources);

/* The job file as the user would write it. */
const char *neap_sources_job_path(const neap_sources *sources);
/* Nil if nothing stands in for the module. */
neap_bytes neap_sources_stand_in(neap_sources *sources, const char *name);
/* `text` is nil if there is no such file, and otherwise lasts as long as the sources. False if the file is
 * there but cannot be read. */
bool neap_sources_read(neap_sources *sources, const char *path, neap_bytes *text, neap_error *error);
/* The same for a path from the job file's folder, or what stands in for it. */
bool neap_sources_read_beside(neap_sources *sources, const char *path, neap_bytes *text, neap_error *error);
/* Valid until the next call. Symbolic links are not followed, since a deployment may swap them. */
const char *neap_sources_absolute(neap_sources *sources, const char *path);

void neap_sources_each(const neap_sources *sources, neap_file_visitor *visit, void *argument);
/* Of all the text that was handed out so far. */
const char *neap_sources_hash(neap_sources *sources);

#endif
