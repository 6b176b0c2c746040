/* The thread that writes checkpoints, and that sets producers up again after a fault. The run loop calls
 * these.
 *
 * Under at_least_once, output has an idempotent producer that the loop keeps using through a commit; offsets
 * alone are committed plainly, and with changes in a transaction of a second producer. Under exactly_once
 * there is one producer, always in a transaction, and this thread has it during a commit. */
#ifndef NEAP_KAFKA_COMMITTER_H
#define NEAP_KAFKA_COMMITTER_H

#include "transaction.h"

typedef struct kafka_committer kafka_committer;

/* The thread begins by connecting `output`. */
kafka_committer *kafka_committer_start(kafka_group *group, kafka_partitions *partitions,
                                       kafka_producer *output);
/* False while the thread is setting `output` up; the loop is woken when that ends. */
bool kafka_committer_is_ready(const kafka_committer *committer);
/* For how long it has not been; -1 if it is. */
int64_t kafka_committer_unready_ms(const kafka_committer *committer);

/* Posts COMMITTED or COMMIT_FAILED. */
void kafka_committer_commit(kafka_committer *committer, neap_commit *commit);
/* How long the last commit's transaction took; 0 if it had none. */
int64_t kafka_committer_transaction_ms(const kafka_committer *committer);
void kafka_committer_abort(kafka_committer *committer);

/* Ends the thread, once the link is stopping. After it, neither the job nor a commit is used. */
void kafka_committer_stop(kafka_committer *committer);
/* Aborts what is open, and disconnects `output` too. */
void kafka_committer_disconnect(kafka_committer *committer);
/* May wait as `kafka_producer_free` does. */
void kafka_committer_destroy(kafka_committer *committer);

#endif
