/* What the process uses, under the names that Prometheus's own clients give it. */
#ifndef NEAP_PROCESS_METRICS_H
#define NEAP_PROCESS_METRICS_H

#include "neap/metrics.h"

/* A new registry with the readings of now, which the caller destroys. */
neap_metrics *neap_process_metrics(void);

#endif
