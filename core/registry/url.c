#include "url.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "neap/text.h"

static void append_unescaped(neap_buffer *out, const char *at, const char *end)
{
    for (; at < end; at++) {
        bool is_escape =
            *at == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        neap_buffer_append_byte(out, is_escape ? (char)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    neap_buffer_printf(out, "%s", "");
}

static bool is_host_and_port(const char *host, const char *end)
{
    const char *bracket = *host == '[' ? memchr(host, ']', (size_t)(end - host)) : host;
    const char *colon = bracket ? memchr(bracket, ':', (size_t)(end - bracket)) : NULL;
    if (!bracket || !colon)
        return bracket != NULL;
    int64_t port;
    return colon > host && neap_text_to_integer((neap_bytes){colon + 1, (size_t)(end - colon - 1)}, &port) &&
           port > 0 && port <= UINT16_MAX;
}

const char *neap_url_split(neap_bytes url, neap_buffer *bare, neap_buffer *user_info)
{
    size_t scheme = url.size >= 8 && strncasecmp(url.data, "https://", 8) == 0  ? 8
                    : url.size >= 7 && strncasecmp(url.data, "http://", 7) == 0 ? 7
                                                                                : 0;
    if (scheme == 0)
        return "does not start with http:// or https://";
    const char *start = url.data + scheme, *end = url.data + url.size, *path = start;
    for (const char *at = start; at < end; at++)
        if ((unsigned char)*at <= ' ' || *at == '#')
            return "has a space or a #; in a password, write them as %20 and %23";
    while (path < end && *path != '/' && *path != '?')
        path++;
    const char *sign = memrchr(start, '@', (size_t)(path - start)), *host = sign ? sign + 1 : start;
    if (host == path || !is_host_and_port(host, path) || memchr(path, '@', (size_t)(end - path)))
        return "has no valid host and port; in a password, write / as %2F, ? as %3F and a comma as %2C";
    append_unescaped(user_info, start, sign ? sign : start);
    neap_buffer_printf(bare, "%.*s%.*s", (int)scheme, url.data, (int)(end - host), host);
    return NULL;
}

void neap_url_append_escaped(neap_buffer *out, const char *text)
{
    size_t size = strlen(text);
    if (text[strspn(text, ".")]) {
        char *room = neap_buffer_reserve(out, 3 * size);
        out->size += neap_text_percent_encode(room, (neap_bytes){text, size}, false);
    } else {
        while (size-- > 0) /* A segment of dots alone would name a folder. */
            neap_buffer_printf(out, "%%2E");
    }
    neap_buffer_printf(out, "%s", "");
}
