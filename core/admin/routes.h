/* What each path answers. Called only from the endpoint's thread. */
#ifndef NEAP_ROUTES_H
#define NEAP_ROUTES_H

#include <microhttpd.h>

#include "neap/container.h"

/* Zeroed, but for the container and the token. */
typedef struct {
    neap_container *container;
    char *token;                  /* A copy of admin.token, as a reload frees the job; NULL for none. */
    struct MHD_Response *metrics; /* The last answer for /metrics, and how long it may be given again. */
    int64_t metrics_until_us;
} neap_routes;

enum MHD_Result neap_routes_answer(neap_routes *routes, struct MHD_Connection *connection, const char *path);
/* Answers a method other than GET and HEAD. */
enum MHD_Result neap_routes_refuse(struct MHD_Connection *connection);
void neap_routes_free(neap_routes *routes);

#endif
