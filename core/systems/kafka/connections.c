#include "connections.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <utlist.h>

#define WARNING_INTERVAL_MS 5000
#define THROTTLE_MEMORY_MS 15000

typedef struct connection {
    struct connection *next;
    int socket;
    char address[];
} connection;

void kafka_connections_add(kafka_connections *connections, int socket, const char *address)
{
    connection *added = neap_alloc(1, sizeof *added + strlen(address) + 1);
    added->socket = socket;
    memcpy(added->address, address, strlen(address) + 1);
    kafka_lock(&connections->lock);
    LL_PREPEND(connections->open, added);
    kafka_unlock(&connections->lock);
}

void kafka_connections_remove(kafka_connections *connections, int socket)
{
    kafka_lock(&connections->lock);
    connection *removed;
    LL_SEARCH_SCALAR(connections->open, removed, socket, socket);
    if (removed)
        LL_DELETE(connections->open, removed);
    kafka_unlock(&connections->lock);
    free(removed);
}

void kafka_connections_shut_down(kafka_connections *connections, const rd_kafka_metadata_broker_t *broker)
{
    char *address = neap_format("%s:%d", broker->host, broker->port);
    kafka_lock(&connections->lock);
    for (const connection *each = connections->open; each; each = each->next)
        if (strcmp(each->address, address) == 0)
            shutdown(each->socket, SHUT_RDWR);
    kafka_unlock(&connections->lock);
    free(address);
}

void kafka_connections_note_error(kafka_connections *connections, const char *text, bool warn)
{
    const char *cause = strstr(text, "]: ");
    cause = cause ? cause + strlen("]: ") : text;
    int64_t now_ms = kafka_now_ms();

    kafka_lock(&connections->lock);
    neap_error_set(&connections->error, "%s", cause);
    connections->error_at_ms = now_ms;
    warn &= now_ms >= connections->next_warning_ms;
    if (warn)
        connections->next_warning_ms = now_ms + WARNING_INTERVAL_MS;
    kafka_unlock(&connections->lock);
    if (warn)
        neap_log(NEAP_LOG_WARN, "Kafka: %s; trying again", cause);
}

void kafka_connections_note_auth(kafka_connections *connections, const char *failure)
{
    kafka_lock(&connections->lock);
    neap_error_set(&connections->auth_error, "%s", failure ? failure : "");
    connections->auth_error_at_ms = failure ? kafka_now_ms() : 0;
    kafka_unlock(&connections->lock);
}

void kafka_connections_note_throttle(kafka_connections *connections, int duration_ms)
{
    if (duration_ms > 0 && kafka_now_ms() + duration_ms > connections->throttled_until_ms)
        connections->throttled_until_ms = kafka_now_ms() + duration_ms;
}

bool kafka_connections_are_throttled(const kafka_connections *connections)
{
    return connections->throttled_until_ms &&
           kafka_now_ms() < connections->throttled_until_ms + THROTTLE_MEMORY_MS;
}
