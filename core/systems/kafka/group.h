/* This container's membership of the job's consumer group, which says which tasks it owns.
 *
 * The member subscribes to the anchor input alone and takes up none of the partitions that it is given, so it
 * fetches nothing. Its own thread polls it, however long a script blocks. It posts ASSIGNED, REVOKED and
 * LOST, and lets the group go on from the last two only at `release`. Safe from any thread. */
#ifndef NEAP_KAFKA_GROUP_H
#define NEAP_KAFKA_GROUP_H

#include "client.h"
#include "topic_cache.h"

typedef struct {
    kafka_callbacks callbacks;
    rd_kafka_t *client;
    rd_kafka_queue_t *queue;
    pthread_t thread;
    kafka_topic_cache *_Atomic cache;     /* Loop at the start, and then metadata. */
    const kafka_topic *_Atomic anchor;    /* Likewise. The topic that it subscribes to. */
    atomic_bool released;                 /* The loop sets it, and group clears it. */
    _Atomic int64_t rebalances;           /* Group. */
    _Atomic int64_t rebalancing_since_ms; /* librdkafka's main thread; at first the loop. 0 when not. */

    /* Only group uses these, and after it close. */
    struct task_claim *tasks;
    int32_t task_count;
    bool ever_assigned;
    rd_kafka_resp_err_t pending_change; /* The rebalance callback that waits for `release`, if any. */

    kafka_mutex lock; /* Group writes the rest under it. */
    int64_t membership;
    bool lost;
    char *member_id; /* Under which the announced tasks were granted. */
} kafka_group;

/* Connects, but does not join. On failure it fails the job, and returns NULL. */
kafka_group *kafka_group_create(kafka_context *context);

/* Joins with the cache's anchor, or moves to it if that has changed. */
void kafka_group_join(kafka_group *group, kafka_topic_cache *cache);
void kafka_group_release(kafka_group *group);

/* A number that changes whenever the member loses its assignment. From a loss to its release it is -1. */
int64_t kafka_group_membership(kafka_group *group);
bool kafka_group_is_member(kafka_group *group, int64_t membership);
/* What lets the brokers fence a commit that began in `membership`. NULL if that has ended, or may have; the
 * caller destroys it. */
rd_kafka_consumer_group_metadata_t *kafka_group_metadata(kafka_group *group, int64_t membership);
/* For how long the member has been waiting for a new generation; -1 if it is not. */
int64_t kafka_group_rebalancing_ms(kafka_group *group);

/* Stops the member's thread, once the system is stopping. After it, the job is not used. */
void kafka_group_stop(kafka_group *group);
/* Leaves the group, which may block for long. False if the handle cannot be destroyed: then it, and all that
 * its callbacks use, must be left to the end of the process. */
bool kafka_group_destroy(kafka_group *group);

#endif
