/* Counts a producer's acknowledgements by epoch, so that one can wait for all that was sent up to some moment
 * while later sends go on. It also remembers that something was lost: a flush that ends is not a delivery.
 *
 * One thread at a time sends and seals; any thread may do the rest. */
#ifndef NEAP_KAFKA_LEDGER_H
#define NEAP_KAFKA_LEDGER_H

#include "link.h"

/* Travels with each of its messages. */
typedef struct kafka_epoch {
    struct kafka_epoch *next;
    int64_t id;
    int64_t *last_offset; /* If set, gets the offset of each acknowledged message. */
    bool settled;
    int64_t sealed_at_ms;
    /* Acknowledgements count down, and sealing adds the sends. */
    _Atomic int64_t balance;
} kafka_epoch;

typedef struct {
    kafka_epoch *open;
    int64_t sent; /* In the open epoch. */
    atomic_bool lost;

    kafka_monitor monitor; /* Guards the rest, and changes when an epoch settles. */
    kafka_epoch *oldest;
    int64_t settled_through, forgiven_through;
    neap_error loss;
} kafka_ledger;

void kafka_ledger_init(kafka_ledger *ledger);
void kafka_ledger_free(kafka_ledger *ledger);

/* Ends the open epoch, and returns the id that covers all sent so far. */
int64_t kafka_ledger_seal(kafka_ledger *ledger);
/* One message of `epoch` has its answer. */
void kafka_ledger_count(kafka_ledger *ledger, kafka_epoch *epoch);
/* False if not all up to `id` has an answer within the time. */
bool kafka_ledger_await(kafka_ledger *ledger, int64_t id, int64_t timeout_ms);

/* How long the oldest sealed epoch has waited for its answers; -1 if none is waiting. */
int64_t kafka_ledger_waited_ms(kafka_ledger *ledger);

/* Remembers the first loss in an epoch that is not forgiven. */
void kafka_ledger_lose(kafka_ledger *ledger, int64_t id, const char *cause);
bool kafka_ledger_is_lost(kafka_ledger *ledger, neap_error *cause);
/* Seals, and forgets all losses up to here, even those still to come. */
void kafka_ledger_forgive(kafka_ledger *ledger);
bool kafka_ledger_is_forgiven(kafka_ledger *ledger, int64_t id);
/* The producer is gone, so the sealed epochs will hear no more. */
void kafka_ledger_write_off(kafka_ledger *ledger);

#endif
