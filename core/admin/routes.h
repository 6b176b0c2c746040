/* What each path answers. Only the endpoint's thread answers. */
#ifndef NEAP_ROUTES_H
#define NEAP_ROUTES_H

#include <microhttpd.h>

#include "neap/container.h"

typedef struct neap_routes neap_routes;

neap_routes *neap_routes_create(neap_container *container);
void neap_routes_destroy(neap_routes *routes);
enum MHD_Result neap_routes_answer(neap_routes *routes, struct MHD_Connection *connection, const char *path);
/* Answers a method other than GET and HEAD. */
enum MHD_Result neap_routes_refuse(struct MHD_Connection *connection);

#endif
