#include "listener.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "neap/admin.h"

#define LOOPBACK "127.0.0.1"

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
    int listener = socket(candidate->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return -1;
    /* A restarted job gets its port back at once. */
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, candidate->ai_addr, candidate->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    int cause = errno;
    close(listener);
    errno = cause;
    return -1;
}

int neap_listener_open(const char *address, neap_error *error)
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
    int listener = -1;
    for (const struct addrinfo *candidate = candidates; candidate; candidate = candidate->ai_next)
        if ((listener = listen_at(candidate)) >= 0 || errno == EADDRINUSE)
            break;
    if (listener < 0)
        neap_error_set(error, "--admin: cannot listen on port %s of %s: %s; choose another address",
                       parsed.port, parsed.host, strerror(errno));
    freeaddrinfo(candidates);
    return listener;
}

char *neap_listener_describe(int listener)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";
    if (getsockname(listener, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return neap_format(bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}
