#include "access.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

#include "neap/bytes.h"

#define BEARER "Bearer "

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool is_loopback_v4(const void *address)
{
    return *(const unsigned char *)address == IN_LOOPBACKNET;
}

static bool is_loopback_v6(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && is_loopback_v4(address->s6_addr + 12));
}

static bool comes_from_loopback(struct MHD_Connection *connection)
{
    const void *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    sa_family_t family = ((const struct sockaddr *)peer)->sa_family;
    if (family == AF_INET)
        return is_loopback_v4(&((const struct sockaddr_in *)peer)->sin_addr);
    return family == AF_INET6 && is_loopback_v6(&((const struct sockaddr_in6 *)peer)->sin6_addr);
}

/* Any other name may be that of a web site, which has pointed it here to read the page through a browser. */
static bool is_loopback_name(const char *host)
{
    bool bracketed = *host == '[';
    size_t size = strcspn(host + bracketed, bracketed ? "]" : ":");
    const char *port = host + bracketed + size;
    if (bracketed && *port++ != ']')
        return false;
    char name[INET6_ADDRSTRLEN];
    if (size >= sizeof name || (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")])))
        return false;
    (void)snprintf(name, sizeof name, "%.*s", (int)size, host + bracketed);

    struct in6_addr address;
    if (bracketed)
        return inet_pton(AF_INET6, name, &address) == 1 && is_loopback_v6(&address);
    return strcasecmp(name, "localhost") == 0 ||
           (inet_pton(AF_INET, name, &address) == 1 && is_loopback_v4(&address));
}

/* A proxy on this machine connects from loopback, whoever its client is. */
static bool is_local(struct MHD_Connection *connection)
{
    const char *host = header(connection, MHD_HTTP_HEADER_HOST);
    return comes_from_loopback(connection) && host && is_loopback_name(host) &&
           !header(connection, MHD_HTTP_HEADER_FORWARDED) && !header(connection, "X-Forwarded-For");
}

/* Its time depends on the length of `given` alone. `token` is not empty. */
static bool matches(neap_bytes given, neap_bytes token)
{
    volatile size_t difference = given.size ^ token.size;
    for (size_t i = 0; i < given.size; i++)
        difference |= (unsigned char)(given.data[i] ^ token.data[i % token.size]);
    return difference == 0;
}

static bool bears_token(struct MHD_Connection *connection, const char *token)
{
    const char *given = header(connection, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!*token || !given || strncasecmp(given, BEARER, strlen(BEARER)) != 0)
        return false;
    given += strlen(BEARER);
    return matches(neap_bytes_of(given + strspn(given, " ")), neap_bytes_of(token));
}

bool neap_access_shows_private(struct MHD_Connection *connection, const char *token)
{
    return is_local(connection) || bears_token(connection, token);
}
