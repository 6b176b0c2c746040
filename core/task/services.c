#include "services.h"

#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>

#define FAILURES_TO_BE_AWAY 3
#define FIRST_BACKOFF_MS 100
#define LONGEST_BACKOFF_MS 10000
#define MOST_NAMED 100 /* In metrics. A script may take its hosts from messages. */

struct neap_service {
    neap_services *services;
    size_t holders, in_flight;
    size_t allowance;  /* Of requests in flight, past which retries wait. */
    unsigned failures; /* In a row. */
    unsigned rounds;   /* Of backoff; 0 unless it is away. */
    bool is_probed, is_named;
    int64_t away_since_ms, probe_at_ms, paused_until_ms;
    char last_failure[256];
    UT_hash_handle hh;
    char host[];
};

void neap_services_init(neap_services *services, neap_env *env)
{
    *services = (neap_services){env, NULL, neap_clock_seed(env->clock)};
}

static void forget(neap_service *service)
{
    HASH_DEL(service->services->by_host, service);
    free(service);
}

void neap_services_free(neap_services *services)
{
    neap_service *service = services->by_host;
    HASH_CLEAR(hh, services->by_host);
    for (neap_service *next; service; service = next) {
        next = service->hh.next;
        free(service);
    }
}

void neap_services_probe_again(neap_services *services)
{
    for (neap_service *service = services->by_host; service; service = service->hh.next)
        service->probe_at_ms = service->paused_until_ms = NEAP_AT_ONCE;
}

int64_t neap_services_backoff_ms(neap_services *services, unsigned attempt)
{
    return neap_time_backoff(attempt, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS, &services->seed);
}

neap_service *neap_service_hold(neap_services *services, const char *host)
{
    neap_service *service;
    size_t size = strlen(host);
    HASH_FIND(hh, services->by_host, host, size, service);
    if (!service) {
        service = neap_alloc(1, sizeof *service + size + 1);
        *service = (neap_service){services, .allowance = SIZE_MAX / 2, .paused_until_ms = NEAP_AT_ONCE,
                                  .is_named = HASH_COUNT(services->by_host) < MOST_NAMED};
        HASH_ADD_KEYPTR(hh, services->by_host, (char *)memcpy(service->host, host, size + 1), size, service);
    }
    service->holders++;
    return service;
}

void neap_service_release(neap_service *service)
{
    if (service && --service->holders == 0 && !service->is_named)
        forget(service);
}

const char *neap_service_host(const neap_service *service)
{
    return service->host;
}

const char *neap_service_last_failure(const neap_service *service)
{
    return service->last_failure;
}

int64_t neap_service_away_since(const neap_service *service)
{
    return service->rounds ? service->away_since_ms : NEAP_NEVER;
}

bool neap_service_admits(const neap_service *service, bool may_probe)
{
    return service->rounds == 0 ||
           (may_probe && !service->is_probed &&
            neap_is_due(service->services->env,
                        neap_time_later(service->probe_at_ms, service->paused_until_ms)));
}

bool neap_service_has_room(const neap_service *service)
{
    return service->rounds == 0 && service->in_flight < service->allowance;
}

bool neap_service_begin_request(neap_service *service)
{
    service->in_flight++;
    service->is_probed |= service->rounds > 0;
    return service->rounds > 0;
}

void neap_service_end_request(neap_service *service, bool is_probe)
{
    service->in_flight--;
    service->is_probed &= !is_probe;
}

void neap_service_note_success(neap_service *service)
{
    service->failures = 0;
    service->allowance++;
    if (service->services->env->now_ms >= service->paused_until_ms)
        service->rounds = 0;
}

void neap_service_note_failure(neap_service *service, bool is_probe, const char *failure, int64_t pause_ms)
{
    int64_t now_ms = service->services->env->now_ms;
    (void)snprintf(service->last_failure, sizeof service->last_failure, "%s", failure);
    if (pause_ms > 0)
        service->paused_until_ms = neap_time_later(service->paused_until_ms, now_ms + pause_ms);
    service->failures++;
    /* The requests that were in flight when it went away say nothing new. */
    if (service->rounds ? !is_probe : service->failures < FAILURES_TO_BE_AWAY && pause_ms <= 0)
        return;
    service->away_since_ms = service->rounds ? service->away_since_ms : now_ms;
    service->probe_at_ms = now_ms + neap_services_backoff_ms(service->services, ++service->rounds);
    service->allowance = 1;
}

void neap_service_count_reply(neap_service *service, int status, double seconds)
{
    neap_metrics *metrics = service->services->env->metrics;
    const char *host = service->is_named ? service->host : "other";
    char digits[16] = "none";
    if (status)
        (void)snprintf(digits, sizeof digits, "%d", status);
    neap_metric_add(neap_metrics_builtin(metrics, NEAP_COUNTER, "neap_http_requests_total",
                                         "Scripts' requests that have ended.", "host", host, "status", digits,
                                         NULL),
                    1);
    neap_metric_observe(neap_metrics_builtin(metrics, NEAP_HISTOGRAM, "neap_http_request_duration_seconds",
                                             "Time from a script's request to its reply.", "host", host,
                                             NULL),
                        seconds);
}
