#include "listener.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "neap/admin.h"

#define LOOPBACK "127.0.0.1"

/* Past this, each new connection closes the one that has gone longest without a whole request. So clients
 * that stall lock nobody out, and cannot use up the job's descriptors. */
#define CLIENT_LIMIT 64U
#define CLOSING_LIMIT 32U
#define IDLE_SECONDS 10U

typedef struct neap_client {
    struct neap_client *prev, *next;
    int socket;
    bool closing; /* It has left the list. */
} client;

typedef struct {
    char host[NI_MAXHOST];
    const char *port;
} endpoint;

static bool parse(const char *address, endpoint *parsed, neap_error *error)
{
    const char *colon = strrchr(address, ':');
    neap_bytes host = {address, colon ? (size_t)(colon - address) : 0};
    bool bracketed = host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    if (bracketed)
        host = (neap_bytes){host.data + 1, host.size - 2};
    if (host.size == 0)
        host = neap_bytes_of(LOOPBACK);
    (void)snprintf(parsed->host, sizeof parsed->host, "%.*s", (int)host.size, host.data);
    parsed->port = colon ? colon + 1 : address;

    size_t digits = strspn(parsed->port, "0123456789");
    if (digits == 0 || parsed->port[digits] != '\0' || strtol(parsed->port, NULL, 10) > UINT16_MAX ||
        host.size >= sizeof parsed->host || strpbrk(parsed->host, bracketed ? "[]/ " : "[]/ :"))
        return neap_fail(error,
                         "--admin takes [HOST:]PORT with a port up to 65535, such as 9090, 0.0.0.0:9090 or "
                         "[::1]:9090, and not '%s'",
                         address);
    return true;
}

bool neap_admin_check(const char *address, neap_error *error)
{
    endpoint parsed;
    return parse(address, &parsed, error);
}

static int listen_at(const struct addrinfo *candidate)
{
    int descriptor = socket(candidate->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    /* A restarted job gets its port back at once. */
    if (setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(descriptor, candidate->ai_addr, candidate->ai_addrlen) == 0 &&
        listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static int open_socket(const char *address, neap_error *error)
{
    endpoint parsed;
    if (!parse(address, &parsed, error))
        return -1;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *candidates;
    int code = getaddrinfo(parsed.host, parsed.port, &hints, &candidates);
    if (code != 0) {
        neap_error_set(error, "--admin: cannot find the host '%s': %s", parsed.host, gai_strerror(code));
        return -1;
    }
    /* A port that is taken stays an error, even if the host has another address where it is free. */
    int descriptor = -1;
    for (const struct addrinfo *candidate = candidates; candidate; candidate = candidate->ai_next)
        if ((descriptor = listen_at(candidate)) >= 0 || errno == EADDRINUSE)
            break;
    if (descriptor < 0)
        neap_error_set(error, "--admin: cannot listen on port %s of %s: %s; choose another address",
                       parsed.port, parsed.host, strerror(errno));
    freeaddrinfo(candidates);
    return descriptor;
}

/* Where it listens, as HOST:PORT. The caller frees it. */
static char *describe(int descriptor)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";
    if (getsockname(descriptor, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return neap_format(bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static void unlist(neap_listener *listener, client *leaving)
{
    if (leaving->closing)
        return;
    DL_DELETE(listener->clients, leaving);
    listener->client_count--;
    leaving->closing = true;
}

static void on_connection(void *argument, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode change)
{
    neap_listener *listener = argument;
    if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
        unlist(listener, *context);
        free(*context);
        return;
    }
    if (listener->client_count == CLIENT_LIMIT) {
        shutdown(listener->clients->socket, SHUT_RDWR);
        unlist(listener, listener->clients);
    }
    client *added = *context = neap_alloc(1, sizeof *added);
    added->socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    DL_APPEND(listener->clients, added);
    listener->client_count++;
}

void neap_listener_note_request(neap_listener *listener, struct MHD_Connection *connection)
{
    client *asking = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (asking->closing)
        return;
    DL_DELETE(listener->clients, asking);
    DL_APPEND(listener->clients, asking);
}

bool neap_listener_start(neap_listener *listener, const char *address, MHD_AccessHandlerCallback on_request,
                         void *argument, neap_error *error)
{
    int descriptor = open_socket(address, error);
    if (descriptor < 0)
        return false;
    char *place = describe(descriptor);

    /* The thread inherits the mask, which leaves every signal to the run loop. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    listener->daemon =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, argument,
                         MHD_OPTION_LISTEN_SOCKET, descriptor, MHD_OPTION_NOTIFY_CONNECTION, on_connection,
                         listener, MHD_OPTION_CONNECTION_LIMIT, CLIENT_LIMIT + CLOSING_LIMIT,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (listener->daemon)
        neap_log(NEAP_LOG_INFO, "status and metrics are at http://%s/", place);
    else
        neap_error_set(error, "--admin: cannot serve on %s; check the limits on threads and open files",
                       place);
    free(place);
    return listener->daemon != NULL;
}
