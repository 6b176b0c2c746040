/* The hosts that scripts send requests to, and when each may be sent a retry.
 *
 * A host is away after a few failures in a row, or while it has asked for a pause. Then one request at a time
 * probes it, with a backoff. Once it is back, each reply lets one more retry be in flight. */
#ifndef NEAP_SERVICES_H
#define NEAP_SERVICES_H

#include "environment.h"

typedef struct neap_service neap_service;

typedef struct {
    neap_env *env;
    neap_service *by_host;
    unsigned seed;
} neap_services;

void neap_services_init(neap_services *services, neap_env *env);
/* Once all are released. */
void neap_services_free(neap_services *services);
/* For a reload: a host that is away may be probed at once, whatever pause it has asked for. */
void neap_services_probe_again(neap_services *services);
/* The delay before the nth retry, with jitter. */
int64_t neap_services_backoff_ms(neap_services *services, unsigned attempt);

neap_service *neap_service_hold(neap_services *services, const char *host);
/* Takes NULL. */
void neap_service_release(neap_service *service);
const char *neap_service_host(const neap_service *service);
const char *neap_service_last_failure(const neap_service *service);
/* Since when it has been away, or NEAP_NEVER. */
int64_t neap_service_away_since(const neap_service *service);

/* Whether a request may go now; if only time stands in the way, the loop wakes for it. */
bool neap_service_admits(const neap_service *service, bool may_probe);
/* The same for the retry of a call that runs ahead. */
bool neap_service_has_room(const neap_service *service);

/* A request that retries has gone. Returns whether it is the probe, which its end is told. */
bool neap_service_begin_request(neap_service *service);
void neap_service_end_request(neap_service *service, bool is_probe);
/* What became of it. `pause_ms` is from a Retry-After, or 0. */
void neap_service_note_success(neap_service *service);
void neap_service_note_failure(neap_service *service, bool is_probe, const char *failure, int64_t pause_ms);
/* For the metrics, of any request. */
void neap_service_count_reply(neap_service *service, int status, double seconds);

#endif
