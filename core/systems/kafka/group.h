/* This container's membership of the job's consumer group, which says which tasks it owns.
 *
 * The member subscribes to the anchor input alone and takes up none of the partitions that it is given, so it
 * fetches nothing. Its own thread polls it, however long a script blocks. It posts ASSIGNED, REVOKED and
 * LOST, and lets the group go on from the last two only at `release`. Safe from any thread. */
#ifndef NEAP_KAFKA_GROUP_H
#define NEAP_KAFKA_GROUP_H

#include "catalog.h"

typedef struct kafka_group kafka_group;

/* Connects, but does not join. On failure it fails the link, and returns NULL. */
kafka_group *kafka_group_create(kafka_link *link);
rd_kafka_t *kafka_group_client(const kafka_group *group);

/* Joins with the catalog's anchor, or moves to it if that has changed. */
void kafka_group_join(kafka_group *group, kafka_catalog *catalog);
/* The topic that was last joined with. */
const kafka_topic *kafka_group_anchor(kafka_group *group);
void kafka_group_release(kafka_group *group);

/* Names the present stretch of unbroken ownership. Between a loss and its release, it names none. */
int64_t kafka_group_term(kafka_group *group);
bool kafka_group_holds(kafka_group *group, int64_t term);
/* What lets the brokers fence a commit that belongs to `term`. NULL if ownership is broken, or in doubt; the
 * caller destroys it. */
rd_kafka_consumer_group_metadata_t *kafka_group_credentials(kafka_group *group, int64_t term);
/* Grows with each rebalance. */
int64_t kafka_group_rebalances(kafka_group *group);
/* For how long the member has been waiting for a new generation; -1 if it is not. */
int64_t kafka_group_rebalancing_ms(kafka_group *group);

/* Stops the member's thread, once the link is stopping. After it, the job is not used. */
void kafka_group_stop(kafka_group *group);
/* Leaves the group, which may block for long. False if the handle cannot be destroyed: then it, and all that
 * its callbacks use, must be left to the end of the process. */
bool kafka_group_destroy(kafka_group *group);

#endif
