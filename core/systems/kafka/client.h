/* Makes librdkafka's handles, routes their log, and says what their errors mean for the user. */
#ifndef NEAP_KAFKA_CLIENT_H
#define NEAP_KAFKA_CLIENT_H

#include "settings.h"

/* The protocol's numbers for the requests that Neap watches. */
enum {
    KAFKA_PRODUCE = 0,
    KAFKA_FETCH = 1,
    KAFKA_METADATA = 3,
    KAFKA_SASL_HANDSHAKE = 17,
    KAFKA_API_VERSIONS = 18,
    KAFKA_END_TXN = 26,
    KAFKA_TXN_OFFSET_COMMIT = 28,
    KAFKA_SASL_AUTHENTICATE = 36
};

/* The first member of whatever a handle's callbacks get as their argument. */
typedef struct kafka_owner {
    kafka_link *link;
    void (*on_debug)(struct kafka_owner *owner, const char *facility, const char *text); /* May be NULL. */
    /* From a broker's thread, for each request that leaves and each answer. May be NULL. */
    void (*on_request)(struct kafka_owner *owner, int16_t kind);
    void (*on_response)(struct kafka_owner *owner, rd_kafka_t *client, int16_t kind, size_t size,
                        rd_kafka_resp_err_t code);
    bool verbose; /* The job asked for librdkafka's debug log. */
} kafka_owner;

/* Takes over `conf`. On failure it fails the link, and returns NULL. */
rd_kafka_t *kafka_client_create(kafka_owner *owner, kafka_role role, rd_kafka_conf_t *conf);

/* Changes a number that librdkafka reads afresh at each use. It has no call for that, and describes a running
 * handle's config as read-only; every version from 2.0.2 to 2.14.1 takes the change, and the specs fail if
 * one does not. */
void kafka_client_tune(rd_kafka_t *client, const char *name, int64_t value);
/* For an error that a handle gave as an event, and not to its callback. */
void kafka_client_note_error(rd_kafka_t *client, rd_kafka_resp_err_t code, const char *text);

/* Asks where the partitions of `topic` are (with NULL, of all that it uses), without waiting. librdkafka
 * would take up to a second to ask. */
void kafka_client_look_up(rd_kafka_t *client, rd_kafka_topic_t *topic);

/* If trying again cannot cure `code`, fails the link with "cannot <action>" and the fix, and returns true.
 * `operation` is the permission that the action needs on its topics. */
__attribute__((format(printf, 4, 5))) bool kafka_client_give_up(kafka_link *link, rd_kafka_resp_err_t code,
                                                                const char *operation, const char *action,
                                                                ...);

#endif
