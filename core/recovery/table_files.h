/* Where in the state folder the local copies of tables are. */
#ifndef NEAP_TABLE_FILES_H
#define NEAP_TABLE_FILES_H

#include "environment.h"

#define NEAP_ALL_PARTITIONS (-1)

/* The caller frees it. NULL where tables are not kept: with no state folder, and on files, which have nothing
 * to tell that they were edited. */
char *neap_table_files_path(const neap_env *env, const char *id, int32_t partition);
/* Deletes those of tables that the job no longer has. */
void neap_table_files_remove_unused(const neap_env *env);

#endif
