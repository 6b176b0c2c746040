/* The socket that --admin names, its connections, and the thread that serves them. */
#ifndef NEAP_LISTENER_H
#define NEAP_LISTENER_H

#include <microhttpd.h>

#include "neap/error.h"

typedef struct {
    struct MHD_Daemon *daemon;
    struct neap_client *clients; /* The next to be closed is first. */
    unsigned client_count;
} neap_listener;

/* Starts a zeroed listener, and logs where. Port 0 takes any free one. Its thread calls `on_request`. */
bool neap_listener_start(neap_listener *listener, const char *address, MHD_AccessHandlerCallback on_request,
                         void *argument, neap_error *error);
/* A whole request has come, so this connection is now the last to be closed. */
void neap_listener_note_request(neap_listener *listener, struct MHD_Connection *connection);

#endif
