/* Makes librdkafka's handles, routes their log, and says what their errors mean for the user. */
#ifndef NEAP_KAFKA_CLIENT_H
#define NEAP_KAFKA_CLIENT_H

#include "settings.h"

/* The first member of whatever a handle's callbacks get as their argument. */
typedef struct kafka_owner {
    kafka_link *link;
    void (*on_debug)(struct kafka_owner *owner, const char *facility, const char *text); /* May be NULL. */
    bool verbose; /* The job asked for librdkafka's debug log. */
} kafka_owner;

/* Takes over `conf`. On failure it fails the link, and returns NULL. */
rd_kafka_t *kafka_client_create(kafka_owner *owner, kafka_role role, rd_kafka_conf_t *conf);

/* Asks where the partitions of `topic` are, without waiting. librdkafka would take up to a second to ask. */
void kafka_client_look_up(rd_kafka_t *client, rd_kafka_topic_t *topic);

/* If trying again cannot cure `code`, fails the link with "cannot <action>" and the fix, and returns true.
 * `operation` is the permission that the action needs on its topics. */
__attribute__((format(printf, 4, 5))) bool kafka_client_give_up(kafka_link *link, rd_kafka_resp_err_t code,
                                                                const char *operation, const char *action,
                                                                ...);

#endif
