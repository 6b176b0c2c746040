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

/* The opaque of a handle, and the first member of the struct that has the handle. */
typedef struct kafka_callbacks {
    kafka_context *context;
    kafka_role role;
    /* Any of these may be NULL. */
    void (*on_debug)(struct kafka_callbacks *callbacks, const char *facility, const char *text);
    /* From a broker's thread, for each request that leaves, each answer, and each delivery report. */
    void (*on_request)(struct kafka_callbacks *callbacks, int16_t kind);
    void (*on_response)(struct kafka_callbacks *callbacks, rd_kafka_t *client, int16_t kind, size_t size,
                        rd_kafka_resp_err_t code);
    rd_kafka_interceptor_f_on_acknowledgement_t *on_acknowledgement;
    bool verbose; /* Set by `init`: the job asked for librdkafka's debug log. */
} kafka_callbacks;

void kafka_callbacks_init(kafka_callbacks *callbacks, kafka_callbacks given);
/* Takes over `conf`. On failure it fails the job, and returns NULL. */
rd_kafka_t *kafka_client_create(kafka_callbacks *callbacks, rd_kafka_conf_t *conf);

/* Changes a number that librdkafka reads afresh at each use. It has no call for that, and describes a running
 * handle's config as read-only; every version from 2.0.2 to 2.14.1 takes the change, and the specs fail if
 * one does not. Its threads read the int without a lock, where ThreadSanitizer cannot see. So the property
 * must have been set before, both values must be valid, and only one thread at a time sets it. */
void kafka_client_tune(rd_kafka_t *client, const char *name, int64_t value);
/* The error callback, for a handle that gives its errors as events instead. */
void kafka_client_on_error(rd_kafka_t *client, int code, const char *text, void *callbacks);

/* Asks for the leaders of `topic` (with NULL, of all that the handle uses), which librdkafka would take up to
 * a second to do. */
void kafka_client_request_metadata(rd_kafka_t *client, rd_kafka_topic_t *topic, int timeout_ms);

/* If trying again cannot cure `code`, fails the job with "cannot <action>" and the fix, and returns true.
 * `operation` is the permission that the action needs on its topics. */
__attribute__((format(printf, 4, 5))) bool kafka_fail_if_fatal(kafka_context *context,
                                                               rd_kafka_resp_err_t code,
                                                               const char *operation, const char *action,
                                                               ...);

#endif
