/* Describes the container as it is now, for people and their tools. */
#ifndef NEAP_STATUS_H
#define NEAP_STATUS_H

#include "container.h"

/* `last_reload` may be NULL. */
json_t *neap_status_describe(const neap_container *container, json_t *last_reload);
bool neap_status_is_ready(const neap_container *container);
/* Why a container with this status is not ready. Safe from any thread. */
void neap_status_explain(const json_t *status, char *text, size_t size);

/* Any text as a JSON string with its secrets masked, and NULL as null. */
json_t *neap_status_text(const char *text);
/* Null unless it is active. */
json_t *neap_status_wait(const neap_wait *wait, int64_t now_ms, int64_t wall_ms);
/* These three give -1 for what is not known. The position is where the task is, or will go on from. */
int64_t neap_status_position(const neap_task *task, int source);
/* For a system that has `end`. Safe from any thread. */
int64_t neap_status_lag_at(neap_system *system, int source, int32_t partition, int64_t position);
int64_t neap_status_lag(const neap_task *task, int source);
void neap_status_add_restore_progress(const neap_task *task, int64_t *done, int64_t *total);

#endif
