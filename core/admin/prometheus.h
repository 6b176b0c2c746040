/* A registry's metrics and the process's own, in Prometheus's text format. Safe from any thread. */
#ifndef NEAP_PROMETHEUS_H
#define NEAP_PROMETHEUS_H

#include "neap/metrics.h"

#define NEAP_PROMETHEUS_TYPE "text/plain; version=0.0.4; charset=utf-8"

void neap_prometheus_write(neap_buffer *out, neap_metrics *metrics);

#endif
