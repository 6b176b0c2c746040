/* Describes the container as it is now, for people and their tools. */
#ifndef NEAP_STATUS_H
#define NEAP_STATUS_H

#include "runtime.h"

/* `last_reload` may be NULL. */
neap_status neap_status_describe(const neap_container *container, json_t *last_reload);

/* Any text as a JSON string with its secrets masked, and NULL as null. */
json_t *neap_status_text(const char *text);
/* -1 if it is not known. */
int64_t neap_status_lag(const neap_task *task, int source);
void neap_status_add_restore_progress(const neap_task *task, int64_t *done, int64_t *total);

#endif
