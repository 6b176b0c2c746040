/* The thread that writes checkpoints, and that sets producers up again after a fault. The run loop calls
 * these.
 *
 * Under at_least_once, output has an idempotent producer that the loop keeps using through a commit; offsets
 * alone are committed plainly, and with changes and repartition records in a transaction of a second
 * producer. Under exactly_once there is one producer, always in a transaction, and this thread has it during
 * a commit. */
#ifndef NEAP_KAFKA_COMMITTER_H
#define NEAP_KAFKA_COMMITTER_H

#include "transaction.h"

typedef struct {
    kafka_context *context;
    kafka_group *group;
    kafka_partitions *partitions;
    kafka_producer *output;
    kafka_producer *transactional; /* `output`, or `changelog`, or NULL. */
    pthread_t thread;
    int64_t membership, output_id; /* Loop, before it sets `commit`. */

    /* Commit writes these. */
    kafka_producer changelog;
    bool changelog_ready;
    kafka_changelog_write *writes;
    rd_kafka_topic_partition_list_t *trimmable; /* The committed offsets of repartition topics. */
    int64_t trim_ms;
    _Atomic int64_t transaction_ms; /* How long the last commit's transaction took; 0 if it had none. */

    kafka_mutex lock;  /* Loop and commit write the rest under it. */
    atomic_bool ready; /* False while `output` is being set up; the loop is woken when that ends. */
    _Atomic int64_t unready_since_ms;
    bool reset_wanted;
    neap_commit *commit;
} kafka_committer;

/* The thread begins by connecting `output`. */
kafka_committer *kafka_committer_start(kafka_group *group, kafka_partitions *partitions,
                                       kafka_producer *output);

/* Posts COMMITTED or COMMIT_FAILED. */
void kafka_committer_commit(kafka_committer *committer, neap_commit *commit);
void kafka_committer_abort(kafka_committer *committer);

/* Ends the thread, once the system is stopping. After it, neither the job nor a commit is used. */
void kafka_committer_stop(kafka_committer *committer);
/* Aborts what is open, and disconnects `output` too. */
void kafka_committer_disconnect(kafka_committer *committer);
/* May wait as `kafka_producer_free` does. */
void kafka_committer_destroy(kafka_committer *committer);

#endif
