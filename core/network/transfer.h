/* One request as libcurl's easy handle, and its reply. */
#ifndef NEAP_NETWORK_TRANSFER_H
#define NEAP_NETWORK_TRANSFER_H

#include "curl/libcurl.h"
#include "neap/network.h"

/* Zeroed has no handle. It keeps its address once it has one. */
typedef struct {
    CURL *easy;
    struct curl_slist *headers;
    neap_buffer body;
    size_t reply_limit;
    char *failure; /* Once it is known to have failed. */
    char detail[CURL_ERROR_SIZE];
} neap_transfer;

/* False if the request cannot be made, and `failure` then says why. */
bool neap_transfer_prepare(neap_transfer *transfer, const neap_libcurl *curl,
                           const neap_http_request *request);
/* Unless it has failed already. */
void neap_transfer_fail(neap_transfer *transfer, const char *failure);
/* Takes libcurl's result. */
void neap_transfer_end(neap_transfer *transfer, const neap_libcurl *curl, CURLcode result);
/* It lasts as long as the transfer. */
neap_http_reply neap_transfer_reply(const neap_transfer *transfer, const neap_libcurl *curl);
void neap_transfer_free(neap_transfer *transfer, const neap_libcurl *curl);

#endif
