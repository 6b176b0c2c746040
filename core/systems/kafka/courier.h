/* Adds offsets to a transaction from a thread of its own, so that the caller can stop waiting. librdkafka
 * overlooks that call's timeout while it seeks the group's coordinator, and nothing can interrupt it.
 *
 * One thread at a time uses a courier. */
#ifndef NEAP_KAFKA_COURIER_H
#define NEAP_KAFKA_COURIER_H

#include "link.h"

typedef struct kafka_courier kafka_courier;

/* Takes over `client`, which others may use until the courier is dismissed. */
kafka_courier *kafka_courier_start(rd_kafka_t *client);

/* Takes over `credentials`. Gives up soon after KAFKA_REQUEST_MS, or when the link stops. */
rd_kafka_error_t *kafka_courier_send(kafka_courier *courier, const kafka_link *link,
                                     const rd_kafka_topic_partition_list_t *offsets,
                                     rd_kafka_consumer_group_metadata_t *credentials);
/* Whether a send was given up. Its offsets may still be added, so the client must begin nothing new. */
bool kafka_courier_is_overdue(const kafka_courier *courier);

/* Destroys it and its client. One that is overdue joins the list `stragglers`, and goes when it returns. */
void kafka_courier_dismiss(kafka_courier *courier, kafka_courier **stragglers);
/* Waits until all are gone. */
void kafka_courier_await(kafka_courier **stragglers);

#endif
