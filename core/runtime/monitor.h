/* What the container shows of itself: gauges, and the status that other threads read. Both are brought up to
 * date when a task changes phase, and a few times a second while there is work, so messages cost nothing.
 * While a script holds the loop up, neap_container_status keeps lag and the wait current, in the gauges too.
 */
#ifndef NEAP_MONITOR_H
#define NEAP_MONITOR_H

#include "runtime.h"

typedef struct neap_monitor neap_monitor;

/* Sets the container's `monitor`, and publishes a first status. */
void neap_monitor_start(neap_container *container);
void neap_monitor_destroy(neap_monitor *monitor);

/* Before scripts run, since they may block; and at the end of each step. */
void neap_monitor_note_phases(neap_container *container);
void neap_monitor_note_step(neap_container *container);

/* neap_state_save, shown as a wait for the disk if it lasts. */
bool neap_monitor_save(neap_container *container, neap_state *state, const char *label, neap_error *error);

void neap_monitor_count_flush(neap_container *container, bool idle);
/* `failure` is NULL for success. */
void neap_monitor_note_reload(neap_container *container, const char *failure, double pause_ms);

#endif
