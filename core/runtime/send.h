/* One send, from the script's request to a record that its topic is sure to take. Whatever a broker would
 * refuse about a single record is found here, while the call that sent it can still raise. */
#ifndef NEAP_SEND_H
#define NEAP_SEND_H

#include "runtime.h"

typedef enum {
    NEAP_TIME_INHERITED, /* From a message or the clock, or a graph's event time. */
    NEAP_TIME_PASSED_ON, /* The script named that of the message in hand. */
    NEAP_TIME_CHOSEN
} neap_time_origin;

/* All that a send takes from its call, so that it can be admitted after that has returned. */
typedef struct {
    const neap_record *record;
    neap_metric *messages;
    int64_t timestamp_ms; /* This and the next replace the record's. */
    bool timestamp_is_local;
    neap_time_origin time_origin;
    int64_t turn; /* Chooses the partition of a record that has no key. */
} neap_send;

/* neap_task_send, without its limit on what one call may send. */
bool neap_send_record(neap_task *task, int output, const char *topic, const neap_record *record,
                      neap_error *error);
/* Stages it in the outbox, with a partition and a timestamp that the destination takes. */
bool neap_send_admit(neap_task *task, neap_destination *destination, const neap_send *send,
                     neap_error *error);

#endif
