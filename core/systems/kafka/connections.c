#include "connections.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client.h"

struct kafka_connection {
    kafka_connection *next;
    int socket;
    char *address;
};

static int on_connect(int socket, const struct sockaddr *peer, int peer_size, const char *address,
                      void *owner)
{
    kafka_link *link = ((kafka_owner *)owner)->link;
    kafka_connection *connection = neap_alloc(1, sizeof *connection);
    kafka_lock(&link->monitor);
    *connection = (kafka_connection){link->connections, socket, neap_strdup(address)};
    link->connections = connection;
    kafka_unlock(&link->monitor);
    return connect(socket, peer, (socklen_t)peer_size) == 0 || errno == EINPROGRESS ? 0 : errno;
}

/* It leaves the list first, since its number may be used again at once. */
static int on_close(int socket, void *owner)
{
    kafka_link *link = ((kafka_owner *)owner)->link;
    kafka_lock(&link->monitor);
    kafka_connection **slot = &link->connections;
    while (*slot && (*slot)->socket != socket)
        slot = &(*slot)->next;
    kafka_connection *connection = *slot;
    if (connection) {
        *slot = connection->next;
        free(connection->address);
        free(connection);
    }
    kafka_unlock(&link->monitor);
    return close(socket);
}

void kafka_connections_track(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_connect_cb(conf, on_connect);
    rd_kafka_conf_set_closesocket_cb(conf, on_close);
}

void kafka_connections_hang_up(kafka_link *link, const rd_kafka_metadata_broker_t *broker)
{
    char *address = neap_format("%s:%d", broker->host, broker->port);
    kafka_lock(&link->monitor);
    for (const kafka_connection *connection = link->connections; connection; connection = connection->next)
        if (strcmp(connection->address, address) == 0)
            shutdown(connection->socket, SHUT_RDWR);
    kafka_unlock(&link->monitor);
    free(address);
}
