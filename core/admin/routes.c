#include "routes.h"

#include <stdlib.h>

#include "access.h"
#include "prometheus.h"
#include "status_page.h"

#define TEXT_TYPE "text/plain; charset=utf-8"
#define REUSE_FACTOR 10

/* Takes over `body`. NULL when memory is short, which closes the connection. */
static struct MHD_Response *make_response(const char *type, char *body, size_t size)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE);
    if (!response) {
        free(body);
        return NULL;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    return response;
}

static struct MHD_Response *make_text(const char *text)
{
    return make_response(TEXT_TYPE, neap_strdup(text), strlen(text));
}

static enum MHD_Result send_once(struct MHD_Connection *connection, unsigned code,
                                 struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

/* An answer is given again for ten times as long as it took to make. So however often clients ask, and
 * however many metrics there are, making them takes under a tenth of a core. */
static enum MHD_Result answer_metrics(neap_routes *routes, struct MHD_Connection *connection)
{
    int64_t began_us = neap_real_us();
    if (!routes->metrics || began_us >= routes->metrics_until_us) {
        neap_routes_free(routes);
        free(neap_container_status(routes->container).json); /* Updates the gauges if the loop cannot. */
        neap_buffer text = {0};
        neap_prometheus_write(&text, neap_container_metrics(routes->container));
        routes->metrics = make_response(NEAP_PROMETHEUS_TYPE, text.data, text.size);
        int64_t now_us = neap_real_us();
        routes->metrics_until_us = now_us + (now_us - began_us) * REUSE_FACTOR;
    }
    return routes->metrics ? MHD_queue_response(connection, MHD_HTTP_OK, routes->metrics) : MHD_NO;
}

static enum MHD_Result answer_page(struct MHD_Connection *connection)
{
    neap_buffer page = {0};
    char *policy = neap_status_page_write(&page);
    struct MHD_Response *response = make_response("text/html; charset=utf-8", page.data, page.size);
    if (response)
        MHD_add_response_header(response, "Content-Security-Policy", policy);
    free(policy);
    return send_once(connection, MHD_HTTP_OK, response);
}

static enum MHD_Result answer_status(neap_routes *routes, struct MHD_Connection *connection)
{
    bool shown = neap_access_shows_private(connection, routes->token);
    char *marked = neap_container_status(routes->container).json;
    char *json = neap_log_disclose(marked, shown);
    free(marked);
    struct MHD_Response *response = make_response("application/json", json, strlen(json));
    if (response)
        MHD_add_response_header(response, "Neap-Private", shown ? "shown" : "withheld");
    return send_once(connection, MHD_HTTP_OK, response);
}

static enum MHD_Result answer_probe(neap_routes *routes, struct MHD_Connection *connection, bool readiness)
{
    neap_status status = neap_container_status(routes->container);
    free(status.json);
    if (readiness ? status.ready : status.healthy)
        return send_once(connection, MHD_HTTP_OK, make_text("ok\n"));
    char *text = readiness ? neap_format("not ready: %s\n", status.why_not_ready)
                           : neap_strdup("the job has failed; see its log\n");
    return send_once(connection, MHD_HTTP_SERVICE_UNAVAILABLE, make_response(TEXT_TYPE, text, strlen(text)));
}

enum MHD_Result neap_routes_answer(neap_routes *routes, struct MHD_Connection *connection, const char *path)
{
    if (strcmp(path, "/") == 0)
        return answer_page(connection);
    if (strcmp(path, "/metrics") == 0)
        return answer_metrics(routes, connection);
    if (strcmp(path, "/status") == 0)
        return answer_status(routes, connection);
    if (strcmp(path, "/healthz") == 0)
        return answer_probe(routes, connection, false);
    if (strcmp(path, "/readyz") == 0)
        return answer_probe(routes, connection, true);
    return send_once(connection, MHD_HTTP_NOT_FOUND,
                     make_text("no such path; there are /, /status, /metrics, /healthz and /readyz\n"));
}

enum MHD_Result neap_routes_refuse(struct MHD_Connection *connection)
{
    struct MHD_Response *response = make_text("this endpoint only reads; use GET\n");
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    return send_once(connection, MHD_HTTP_METHOD_NOT_ALLOWED, response);
}

void neap_routes_free(neap_routes *routes)
{
    if (routes->metrics)
        MHD_destroy_response(routes->metrics);
    routes->metrics = NULL;
}
