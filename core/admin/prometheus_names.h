/* Turns the names that scripts choose, which may be any bytes, into distinct names that Prometheus takes.
 * Call it in the C locale. */
#ifndef NEAP_PROMETHEUS_NAMES_H
#define NEAP_PROMETHEUS_NAMES_H

#include "neap/metrics.h"

/* A set of names, which owns those that it gives out. Zeroed is empty. The first to ask for a name gets it,
 * and later ones get a number after theirs. */
typedef struct {
    struct neap_name *taken, *aliases;
} neap_name_set;

/* Takes `name` as it is, and returns how many times it has now been asked for. */
size_t neap_name_set_take(neap_name_set *names, neap_bytes name);
/* Asked once for all the metrics of one name. */
const char *neap_name_set_for_metric(neap_name_set *names, const neap_metric *metric);
/* The same label gets the same name again. */
const char *neap_name_set_for_label(neap_name_set *names, neap_bytes label);
void neap_name_set_clear(neap_name_set *names);

#endif
