/* The group's other members, as its coordinator lists them. Only the locate thread uses it; calls block.
 *
 * A member's client id is its transactional id. So those who remain can end the transaction that a dead
 * container left open, which would otherwise hold up its tasks, and its output's readers, until it timed out.
 */
#ifndef NEAP_KAFKA_MEMBERS_H
#define NEAP_KAFKA_MEMBERS_H

#include "group.h"

#define KAFKA_MAX_PEERS 256

typedef struct {
    kafka_context *context;
    kafka_group *group;
    struct {
        char *transactional_id;
        bool present;
    } peers[KAFKA_MAX_PEERS];
    size_t peer_count;
} kafka_members;

typedef enum {
    KAFKA_ANCHORS_AGREE,
    KAFKA_ANCHORS_DIFFER, /* Some member takes its tasks from another topic, so a task may have two owners. */
    KAFKA_ANCHORS_UNKNOWN /* A group shows its assignments only between rebalances. */
} kafka_anchors;

/* The state folder's last user counts as a member that was seen, since it may have left a transaction open.
 */
void kafka_members_init(kafka_members *members, kafka_context *context, kafka_group *group);
/* `why` explains any result but agreement. */
kafka_anchors kafka_members_refresh(kafka_members *members, neap_error *why);
/* Fences those who were members once, and not at the last refresh. One that is still alive loses no more than
 * its open transaction. */
void kafka_members_fence_departed(kafka_members *members);
void kafka_members_free(kafka_members *members);

#endif
