/* What the container shows of itself: gauges, and the status that other threads read. Both are brought up to
 * date when a task changes phase, and a few times a second while there is work, so messages cost nothing.
 * While a script holds the loop up, neap_container_status keeps lag and the wait current, in the gauges too.
 */
#ifndef NEAP_STATUS_PUBLISHER_H
#define NEAP_STATUS_PUBLISHER_H

#include "neap/container.h"

typedef struct neap_publisher neap_publisher;

/* Publishes a first status. */
neap_publisher *neap_publisher_create(neap_container *container);
void neap_publisher_destroy(neap_publisher *publisher);

/* Before scripts run, since they may block; and at the end of each step. */
void neap_publisher_note_phases(neap_publisher *publisher);
void neap_publisher_note_step(neap_publisher *publisher);

void neap_publisher_count_flush(neap_publisher *publisher, bool idle);
/* `failure` is NULL for success. */
void neap_publisher_note_reload(neap_publisher *publisher, const char *failure, double pause_ms);

#endif
