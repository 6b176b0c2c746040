/* Blocking admin requests. They go through the group member's handle, which never waits in a fetch. Safe from
 * any thread. */
#ifndef NEAP_KAFKA_ADMIN_H
#define NEAP_KAFKA_ADMIN_H

#include "context.h"

/* One request: pass `options` and `queue` to librdkafka, and then finish. */
typedef struct {
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *queue;
    int timeout_ms;
} kafka_admin_request;

kafka_admin_request kafka_admin_begin(rd_kafka_t *client, int timeout_ms);
/* Waits for the answer, which the caller destroys. NULL if none came, or the system is stopping. */
rd_kafka_event_t *kafka_admin_finish(kafka_admin_request *request, const kafka_context *context);
/* Finishes without waiting. */
void kafka_admin_abandon(kafka_admin_request *request);

/* Replaces each RD_KAFKA_OFFSET_BEGINNING or _END in `list` with the offset that it stands for. */
rd_kafka_resp_err_t kafka_admin_list_offsets(rd_kafka_t *client, rd_kafka_topic_partition_list_t *list);

#endif
