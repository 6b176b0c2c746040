/* HTTP requests as the run loop sees them: the machine's network, or a scripted one for tests and
 * simulations. Only the loop's thread calls a network, and no call blocks. */
#ifndef NEAP_NETWORK_H
#define NEAP_NETWORK_H

#include "neap/bytes.h"

/* Zeroed trusts the machine's authorities and shows no certificate. The server's is always verified. */
typedef struct {
    const char *ca_location; /* A PEM file or a hashed folder, in place of the machine's authorities. */
    const char *ca_pem;      /* Likewise, as text. */
    const char *certificate_location, *certificate_pem;
    const char *key_location, *key_pem; /* Neither if the key is with the certificate. */
    const char *key_password;
    bool is_pkcs12;       /* `certificate_location` is that, and not PEM. */
    bool allows_any_host; /* The server's certificate need not name it. */
} neap_tls;

typedef struct {
    const char *method;
    const char *url;    /* http or https. A redirect is a reply like any other, and is not followed. */
    neap_bytes headers; /* Packed pairs. One with a control character other than a tab is refused. */
    neap_bytes body;    /* Nil for none. */
    int64_t timeout_ms;
    size_t reply_limit; /* A body that is longer, once it is decompressed, is refused. */
    neap_tls tls;
    /* If a reused connection closes before any of the reply, the request is sent again on another, and the
     * server may have seen both. With this, a POST or a PATCH fails instead. */
    bool is_sent_once;
} neap_http_request;

#define NEAP_REPLY_TOO_LONG "the reply is longer than %zu bytes"

typedef struct {
    int status;          /* 0 if no whole reply came. */
    const char *failure; /* Then why not. */
    neap_bytes body;
    neap_bytes headers; /* Packed pairs, with names in lower case. Not those of a 1xx before it. */
    bool is_refused;    /* The failure is the request's own, or the reply's size: to try again is no use. */
} neap_http_reply;

/* The reply lasts until this returns, and its call is over. This may start and cancel others. */
typedef void neap_http_done(void *owner, const neap_http_reply *reply);

typedef struct neap_http_call neap_http_call;
typedef struct neap_network neap_network;

typedef struct {
    /* Copies the request. `done` is called once, whatever goes wrong, and only from `poll`. */
    neap_http_call *(*start)(neap_network *network, const neap_http_request *request, neap_http_done *done,
                             void *owner);
    /* Its `done` will not be called. */
    void (*cancel)(neap_network *network, neap_http_call *call);
    /* Makes progress. With no call in progress it costs nothing. */
    void (*poll)(neap_network *network);
    /* How soon `poll` has work that `descriptor` does not announce; NEAP_NEVER for no deadline. */
    int64_t (*wake_in_ms)(neap_network *network);
    /* Cancels the calls that are left. */
    void (*destroy)(neap_network *network);
} neap_network_methods;

struct neap_network {
    const neap_network_methods *methods;
    int descriptor; /* Readable when `poll` has work. It is -1 until the first request. */
};

/* The machine's network. It loads libcurl at its first request, and costs nothing until then. */
neap_network *neap_network_open(void);

#endif
