/* What the group's other members are, by the coordinator's account. One thread uses it, and its calls block.
 *
 * A member's client id is its transactional id. So those who remain can end the transaction that a dead
 * container left open, which would otherwise hold up its tasks, and its output's readers, until it timed out.
 */
#ifndef NEAP_KAFKA_CENSUS_H
#define NEAP_KAFKA_CENSUS_H

#include "group.h"

#define KAFKA_CENSUS_PEERS 256

typedef struct {
    kafka_link *link;
    kafka_group *group;
    struct {
        char *transactional_id;
        bool present;
    } peers[KAFKA_CENSUS_PEERS];
    size_t peer_count;
} kafka_census;

typedef enum {
    KAFKA_ANCHORS_AGREE,
    KAFKA_ANCHORS_DIFFER, /* Some member takes its tasks from another topic, so a task may have two owners. */
    KAFKA_ANCHORS_UNKNOWN /* A group shows its assignments only between rebalances. */
} kafka_anchors;

/* The state folder's last user counts as a member that was seen, since it may have left a transaction open.
 */
void kafka_census_init(kafka_census *census, kafka_link *link, kafka_group *group);
/* `why` explains any result but agreement. */
kafka_anchors kafka_census_take(kafka_census *census, neap_error *why);
/* Fences those who were members once, and not at the last census. One that is still alive loses no more than
 * its open transaction. */
void kafka_census_fence_departed(kafka_census *census);
void kafka_census_free(kafka_census *census);

#endif
