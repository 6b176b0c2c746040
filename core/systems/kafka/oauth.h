/* Gives a container's handles their OAUTHBEARER token, from kafka.oauth.token.command. Each handle asks from
 * a background thread of its own, at its start and again before the token expires, and they share one run of
 * the command. */
#ifndef NEAP_KAFKA_OAUTH_H
#define NEAP_KAFKA_OAUTH_H

#include <librdkafka/rdkafka.h>

#include "thread.h"

#define KAFKA_TOKEN_COMMAND_KEY "kafka.oauth.token.command"

typedef struct kafka_oauth kafka_oauth;

/* NULL if the job has no such command. */
kafka_oauth *kafka_oauth_create(const neap_job *job);
void kafka_oauth_destroy(kafka_oauth *oauth);
/* Hands `client` a token, or the reason why there is none. Blocks for up to 10 s. */
bool kafka_oauth_refresh(kafka_oauth *oauth, rd_kafka_t *client, const atomic_bool *cancelled,
                         neap_error *error);
/* Whether the last refresh failed. For 30 s, brokers then accept the expired token and disconnect, which must
 * not count as a sign-in. `oauth` may be NULL. */
bool kafka_oauth_is_failing(const kafka_oauth *oauth);

#endif
