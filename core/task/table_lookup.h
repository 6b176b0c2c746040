/* What a call that runs ahead has found in tables, whose rows may change before its turn. */
#ifndef NEAP_TABLE_LOOKUP_H
#define NEAP_TABLE_LOOKUP_H

#include "neap/table.h"

/* Zeroed is empty. */
typedef struct {
    neap_buffer entries;
} neap_lookup_log;

/* During the call: whether they would all give the same now. */
bool neap_lookup_log_holds(const neap_lookup_log *log, neap_task *task);
void neap_lookup_log_clear(neap_lookup_log *log);

#endif
