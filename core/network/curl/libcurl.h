/* What libneap-curl.so exports: those functions of libcurl that the network calls. */
#ifndef NEAP_NETWORK_LIBCURL_H
#define NEAP_NETWORK_LIBCURL_H

#include <curl/curl.h>

#define NEAP_CURL_FUNCTIONS(X)                                                                               \
    X(easy_cleanup)                                                                                          \
    X(easy_getinfo)                                                                                          \
    X(easy_init)                                                                                             \
    X(easy_nextheader)                                                                                       \
    X(easy_setopt)                                                                                           \
    X(easy_strerror)                                                                                         \
    X(multi_add_handle)                                                                                      \
    X(multi_cleanup)                                                                                         \
    X(multi_info_read)                                                                                       \
    X(multi_init)                                                                                            \
    X(multi_remove_handle)                                                                                   \
    X(multi_setopt)                                                                                          \
    X(multi_socket_action)                                                                                   \
    X(slist_append)                                                                                          \
    X(slist_free_all)

#define NEAP_CURL_MEMBER(name) __typeof__(curl_##name) *name;

typedef struct {
    NEAP_CURL_FUNCTIONS(NEAP_CURL_MEMBER)
} neap_libcurl;

#endif
