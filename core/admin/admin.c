/* What each path answers. Only the listener's thread answers. */
#include "neap/admin.h"

#include <stdlib.h>

#include "access.h"
#include "listener.h"
#include "neap/embedded.h"
#include "neap/text.h"
#include "prometheus.h"

#define TEXT_TYPE "text/plain; charset=utf-8"
#define REUSE_FACTOR 10

extern const neap_embedded_file neap_admin_files[];

struct neap_admin {
    neap_listener listener;
    neap_container *container;
    char *token;                  /* A copy of admin.token, as a reload frees the job; empty for none. */
    struct MHD_Response *metrics; /* The last answer for /metrics, and how long it may be given again. */
    int64_t metrics_until_us;
};

/* Takes over `body`. */
static struct MHD_Response *make_response(const char *type, char *body)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE);
    if (!response)
        neap_exit_out_of_memory();
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    return response;
}

static struct MHD_Response *make_text(const char *text)
{
    return make_response(TEXT_TYPE, neap_strdup(text));
}

static enum MHD_Result send_once(struct MHD_Connection *connection, unsigned code,
                                 struct MHD_Response *response)
{
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

/* An answer is given again for ten times as long as it took to make. So however often clients ask, and
 * however many metrics there are, making them takes under a tenth of a core. */
static enum MHD_Result answer_metrics(neap_admin *admin, struct MHD_Connection *connection)
{
    int64_t began_us = neap_real_us();
    if (began_us >= admin->metrics_until_us) {
        if (admin->metrics)
            MHD_destroy_response(admin->metrics);
        free(neap_container_status(admin->container).json); /* Updates the gauges if the loop cannot. */
        neap_buffer text = {0};
        neap_prometheus_write(&text, neap_container_metrics(admin->container));
        admin->metrics = make_response(NEAP_PROMETHEUS_TYPE, text.data);
        int64_t now_us = neap_real_us();
        admin->metrics_until_us = now_us + (now_us - began_us) * REUSE_FACTOR;
    }
    return MHD_queue_response(connection, MHD_HTTP_OK, admin->metrics);
}

/* The caller frees the result. */
static char *replace_all(const char *text, const char *mark, const char *with)
{
    neap_buffer result = {0};
    for (const char *found; (found = strstr(text, mark)); text = found + strlen(mark))
        neap_buffer_printf(&result, "%.*s%s", (int)(found - text), text, with);
    neap_buffer_printf(&result, "%s", text);
    return result.data;
}

/* status_page.html holds no data: its script asks for /status. */
static enum MHD_Result answer_page(struct MHD_Connection *connection)
{
    char nonce[2 * NEAP_ID_SIZE - 1];
    neap_text_random_id(nonce);
    neap_text_random_id(nonce + NEAP_ID_SIZE - 1);

    char *page = replace_all(neap_admin_files[0].text, "{{status_graph.js}}", neap_admin_files[1].text);
    struct MHD_Response *response =
        make_response("text/html; charset=utf-8", replace_all(page, "{{nonce}}", nonce));
    free(page);
    char *policy =
        neap_format("default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; connect-src 'self'; "
                    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                    "require-trusted-types-for 'script'",
                    nonce, nonce);
    MHD_add_response_header(response, "Content-Security-Policy", policy);
    free(policy);
    return send_once(connection, MHD_HTTP_OK, response);
}

static enum MHD_Result answer_status(neap_admin *admin, struct MHD_Connection *connection)
{
    bool shown = neap_access_shows_private(connection, admin->token);
    char *marked = neap_container_status(admin->container).json;
    struct MHD_Response *response = make_response("application/json", neap_log_disclose(marked, shown));
    free(marked);
    MHD_add_response_header(response, "Neap-Private", shown ? "shown" : "withheld");
    return send_once(connection, MHD_HTTP_OK, response);
}

static enum MHD_Result answer_probe(neap_admin *admin, struct MHD_Connection *connection, bool readiness)
{
    neap_status status = neap_container_status(admin->container);
    free(status.json);
    if (readiness ? status.ready : status.healthy)
        return send_once(connection, MHD_HTTP_OK, make_text("ok\n"));
    char *text = readiness ? neap_format("not ready: %s\n", status.why_not_ready)
                           : neap_strdup("the job has failed; see its log\n");
    return send_once(connection, MHD_HTTP_SERVICE_UNAVAILABLE, make_response(TEXT_TYPE, text));
}

static enum MHD_Result answer(neap_admin *admin, struct MHD_Connection *connection, const char *path)
{
    if (strcmp(path, "/") == 0)
        return answer_page(connection);
    if (strcmp(path, "/metrics") == 0)
        return answer_metrics(admin, connection);
    if (strcmp(path, "/status") == 0)
        return answer_status(admin, connection);
    if (strcmp(path, "/healthz") == 0)
        return answer_probe(admin, connection, false);
    if (strcmp(path, "/readyz") == 0)
        return answer_probe(admin, connection, true);
    return send_once(connection, MHD_HTTP_NOT_FOUND,
                     make_text("no such path; there are /, /status, /metrics, /healthz and /readyz\n"));
}

static enum MHD_Result on_request(void *argument, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **context)
{
    (void)version;
    (void)body;
    neap_admin *admin = argument;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        struct MHD_Response *response = make_text("this endpoint only reads; use GET\n");
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
        return send_once(connection, MHD_HTTP_METHOD_NOT_ALLOWED, response);
    }
    /* This is called for the headers, and again at the end. An early answer would close the connection. */
    if (!*context) {
        *context = admin;
        return MHD_YES;
    }
    if (*body_size > 0)
        return MHD_NO;
    neap_listener_note_request(&admin->listener, connection);
    return answer(admin, connection, path);
}

neap_admin *neap_admin_start(const char *address, neap_container *container, neap_error *error)
{
    neap_admin *admin = neap_alloc(1, sizeof *admin);
    const char *token = neap_job_setting(neap_container_job(container), "admin.token");
    *admin = (neap_admin){.container = container, .token = neap_strdup(token ? token : "")};
    if (neap_listener_start(&admin->listener, address, on_request, admin, error))
        return admin;
    neap_admin_stop(admin);
    return NULL;
}

void neap_admin_stop(neap_admin *admin)
{
    if (!admin)
        return;
    if (admin->listener.daemon)
        MHD_stop_daemon(admin->listener.daemon);
    if (admin->metrics)
        MHD_destroy_response(admin->metrics);
    free(admin->token);
    free(admin);
}
