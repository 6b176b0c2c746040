/* What a test can do to a memory cluster's containers, beyond neap/systems.h: all that goes wrong for real
 * ones.
 *
 * Call these between two steps of a container. Nothing here is random, so a test can replay any run. */
#ifndef NEAP_MEMORY_FAULTS_H
#define NEAP_MEMORY_FAULTS_H

#include "neap/systems.h"

typedef enum {
    NEAP_COMMIT_SUCCEEDS,
    NEAP_COMMIT_ABORTS,
    NEAP_COMMIT_UNKNOWN /* It happens, but is answered by COMMIT_FAILED. */
} neap_commit_fate;

/* One container's troubles; zeroed is none. A hold lasts until the test clears it. */
typedef struct {
    bool hold_locate;
    bool hold_commit;     /* A commit does not reach the cluster. */
    bool hold_answer;     /* It does, but its answer does not come back. */
    bool hold_assignment; /* No news of tasks arrives, not even of their loss. */
    bool hold_reads;      /* Readers say BEHIND. */
    bool producer_full;
    /* A topic that it has not written to is UNAVAILABLE until the next poll, and the answer that a topic is
     * missing is given only once. */
    bool slow_lookups;
    bool hold_lookups;            /* The same, but no poll brings the answer. */
    bool lose_delivery;           /* The next output to leave never arrives. Clears itself. */
    neap_commit_fate next_commit; /* Clears itself. */
    size_t batch_records;         /* How many make a full batch; 0 for the usual number. */
} neap_faults;

/* Valid as long as the system. */
neap_faults *neap_cluster_faults(neap_system *system);

/* The group gives up on a member, as after a session timeout: its tasks are free to be assigned at once, and
 * its commits are refused until it has released them. Like a broker, the cluster then trusts it again, and
 * checks no commit against who owns what. */
void neap_cluster_expel(neap_system *system);
/* Whether a commit was started and has not been answered. */
bool neap_cluster_is_committing(const neap_system *system);

#endif
