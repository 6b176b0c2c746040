/* All handles' connections to the brokers: their sockets, why the last one failed, and any throttling. Safe
 * from any thread; zeroed is empty. */
#ifndef NEAP_KAFKA_CONNECTIONS_H
#define NEAP_KAFKA_CONNECTIONS_H

#include <librdkafka/rdkafka.h>

#include "thread.h"

/* librdkafka's callbacks write these, on whichever thread runs them. */
typedef struct {
    _Atomic int64_t throttled_until_ms; /* As a broker last asked. */

    kafka_mutex lock; /* Guards the rest. */
    struct connection *open;
    neap_error error, auth_error;          /* The latest failure to reach a broker, and to sign in. */
    int64_t error_at_ms, auth_error_at_ms; /* 0 for none, and for a failure that a sign-in has followed. */
    int64_t next_warning_ms;
} kafka_connections;

void kafka_connections_add(kafka_connections *connections, int socket, const char *address);
/* Before the socket is closed, since its number may be used again at once. */
void kafka_connections_remove(kafka_connections *connections, int socket);
/* Shuts every socket to a broker, so that the handles ask another for its partitions' leaders. A frozen
 * broker keeps its connections, and each handle in turn would wait out a time-out of its own. */
void kafka_connections_shut_down(kafka_connections *connections, const rd_kafka_metadata_broker_t *broker);

/* With `warn` it is logged too, but rarely: every handle reports each failed connection. */
void kafka_connections_note_error(kafka_connections *connections, const char *text, bool warn);
/* `failure` is NULL if the sign-in succeeded. */
void kafka_connections_note_auth(kafka_connections *connections, const char *failure);
void kafka_connections_note_throttle(kafka_connections *connections, int duration_ms);
/* Whether a quota is in force, or was a moment ago. */
bool kafka_connections_are_throttled(const kafka_connections *connections);

#endif
