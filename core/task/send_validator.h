/* Finds whatever a broker would refuse about a single record, while the call that sent it can still raise. */
#ifndef NEAP_SEND_VALIDATOR_H
#define NEAP_SEND_VALIDATOR_H

#include "environment.h"
#include "partitioner.h"
#include "send_buffer.h"

typedef enum {
    NEAP_TIME_INHERITED, /* From a message or the clock, or a graph's event time. */
    NEAP_TIME_PASSED_ON, /* The script named that of the message in hand. */
    NEAP_TIME_CHOSEN
} neap_time_origin;

/* All that a send takes from its call, so that it can be validated after that has returned. */
typedef struct {
    const neap_record *record;
    neap_metric *messages;
    int64_t timestamp_ms; /* This and the next replace the record's. */
    bool timestamp_is_local;
    neap_time_origin time_origin;
    int64_t spread;   /* For the partitioner. */
    unsigned lacking; /* As for neap_task_send_without_ids. */
} neap_send;

/* Adds it to `sends`, with a partition and a timestamp that the destination takes. */
bool neap_send_validate(const neap_env *env, neap_send_buffer *sends, neap_destination *destination,
                        const neap_send *send, neap_error *error);

#endif
