/* A network whose server is a function, and whose time is a manual clock's. */
#ifndef NEAP_SPEC_SCRIPTED_NETWORK_H
#define NEAP_SPEC_SCRIPTED_NETWORK_H

#include "neap/clock.h"
#include "neap/network.h"

/* Left zeroed, the connection is refused at once. */
typedef struct {
    int status;
    neap_buffer body;
    int64_t delay_ms; /* Past the request's time-out, it runs out of time. */
} scripted_reply;

/* Called as each request starts. */
typedef void scripted_server(void *owner, const neap_http_request *request, scripted_reply *reply);

neap_network *scripted_network_create(const neap_clock *clock, scripted_server *server, void *owner);
/* How many are in progress. */
size_t scripted_network_call_count(const neap_network *network);

#endif
