/* A network for specs and simulations: its replies are made up, and its time is a manual clock's. */
#ifndef NEAP_SCRIPTED_NETWORK_H
#define NEAP_SCRIPTED_NETWORK_H

#include "neap/clock.h"
#include "neap/network.h"

/* The network takes over its buffers. Left zeroed, the connection is refused at once. */
typedef struct {
    int status;
    neap_buffer body; /* With no status, why there is no reply. */
    int64_t delay_ms; /* Past the request's time-out, it runs out of time. */
    neap_buffer headers;
    bool is_refused;
} neap_scripted_reply;

/* Called as each request starts. */
typedef void neap_scripted_server(void *owner, const neap_http_request *request, neap_scripted_reply *reply);

/* With a NULL `server`, requests wait for neap_scripted_network_answer. */
neap_network *neap_scripted_network_create(const neap_clock *clock, neap_scripted_server *server,
                                           void *owner);
/* The oldest request that waits so, without its `tls`, or NULL. It lasts until the network next changes. */
const neap_http_request *neap_scripted_network_unanswered(const neap_network *network);
/* Answers that request. The delay counts from now. */
void neap_scripted_network_answer(neap_network *network, neap_scripted_reply reply);
/* How many are in progress. */
size_t neap_scripted_network_call_count(const neap_network *network);

#endif
