/* The endpoint's thread, and its connections. */
#include "neap/admin.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <utlist.h>

#include "listener.h"
#include "routes.h"

/* Past this, each new connection closes the one that has gone longest without a whole request. So clients
 * that stall lock nobody out, and cannot use up the job's descriptors. */
#define CLIENT_LIMIT 64U
#define CLOSING_LIMIT 32U
#define IDLE_SECONDS 10U

typedef struct client {
    struct client *prev, *next;
    int socket;
    bool closing; /* It has left the list. */
} client;

struct neap_admin {
    struct MHD_Daemon *daemon;
    neap_routes *routes;
    client *clients; /* The next to be closed is first. */
    unsigned client_count;
};

static void unlist(neap_admin *admin, client *leaving)
{
    if (leaving->closing)
        return;
    DL_DELETE(admin->clients, leaving);
    admin->client_count--;
    leaving->closing = true;
}

static void on_connection(void *argument, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode change)
{
    neap_admin *admin = argument;
    if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
        unlist(admin, *context);
        free(*context);
        return;
    }
    if (admin->client_count == CLIENT_LIMIT) {
        shutdown(admin->clients->socket, SHUT_RDWR);
        unlist(admin, admin->clients);
    }
    client *added = *context = neap_alloc(1, sizeof *added);
    added->socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    DL_APPEND(admin->clients, added);
    admin->client_count++;
}

static void note_request(neap_admin *admin, struct MHD_Connection *connection)
{
    client *asking = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (asking->closing)
        return;
    DL_DELETE(admin->clients, asking);
    DL_APPEND(admin->clients, asking);
}

static enum MHD_Result on_request(void *argument, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **context)
{
    (void)version;
    (void)body;
    neap_admin *admin = argument;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return neap_routes_refuse(connection);
    /* This is called for the headers, and again at the end. An early answer would close the connection. */
    if (!*context) {
        *context = admin;
        return MHD_YES;
    }
    if (*body_size > 0)
        return MHD_NO;
    note_request(admin, connection);
    return neap_routes_answer(admin->routes, connection, path);
}

static struct MHD_Daemon *start_daemon(neap_admin *admin, int listener)
{
    /* The thread inherits the mask, which leaves every signal to the run loop. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, admin,
                         MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_CONNECTION, on_connection,
                         admin, MHD_OPTION_CONNECTION_LIMIT, CLIENT_LIMIT + CLOSING_LIMIT,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return daemon;
}

neap_admin *neap_admin_start(const char *address, neap_container *container, neap_error *error)
{
    int listener = neap_listener_open(address, error);
    if (listener < 0)
        return NULL;
    char *place = neap_listener_describe(listener);
    neap_admin *admin = neap_alloc(1, sizeof *admin);
    admin->routes = neap_routes_create(container);
    admin->daemon = start_daemon(admin, listener);
    if (admin->daemon) {
        neap_log(NEAP_LOG_INFO, "status and metrics are at http://%s/", place);
    } else {
        neap_error_set(error, "--admin: cannot serve on %s; check the limits on threads and open files",
                       place);
        neap_routes_destroy(admin->routes);
        free(admin);
        admin = NULL;
    }
    free(place);
    return admin;
}

void neap_admin_stop(neap_admin *admin)
{
    if (!admin)
        return;
    MHD_stop_daemon(admin->daemon);
    neap_routes_destroy(admin->routes);
    free(admin);
}
