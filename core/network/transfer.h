/* One request as libcurl's easy handle, and its reply. */
#ifndef NEAP_NETWORK_TRANSFER_H
#define NEAP_NETWORK_TRANSFER_H

#include "curl/libcurl.h"
#include "neap/network.h"

/* Zeroed has no handle. Its owner sets `may_have_unread`. It keeps its address once it has one. */
typedef struct {
    const neap_libcurl *curl;
    CURL *easy;
    struct curl_slist *headers;
    neap_buffer body, reply_headers;
    size_t reply_limit;
    bool is_sent_once, was_sent, is_refused;
    char *failure; /* Once it is known to have failed. */
    /* Before 8.1, when an HTTP/2 stream fills its buffer, libcurl keeps the rest of what it has read, and
     * asks for no timer. The transfer then sets this flag of its owner's, who must have every socket read
     * again.
     */
    bool *may_have_unread;
    char detail[CURL_ERROR_SIZE];
} neap_transfer;

/* False if the request cannot be made, and `failure` then says why. */
bool neap_transfer_prepare(neap_transfer *transfer, const neap_libcurl *curl,
                           const neap_http_request *request);
/* Unless it has failed already. */
void neap_transfer_fail(neap_transfer *transfer, const char *failure);
/* Takes libcurl's result. */
void neap_transfer_end(neap_transfer *transfer, CURLcode result);
/* It lasts as long as the transfer. */
neap_http_reply neap_transfer_reply(const neap_transfer *transfer);
void neap_transfer_free(neap_transfer *transfer);

#endif
