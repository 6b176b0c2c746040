/* Where records come from and go to: Kafka, files or memory.
 *
 * Called only from the run loop. A system never calls the runtime and never blocks, except where noted: slow
 * work is started by a call and answered by an event. Each step of the loop takes all events from `poll`,
 * then peeks at the readers that it could use. After a step that popped nothing, the loop sleeps until
 * `descriptor` is readable or `wake_in_ms` has passed.
 *
 * A task is named by its partition number, and a topic that is read by its index in the job's sources. The
 * job that a system was created with outlives it, but outputs may change on reload: they arrive by
 * `destination`. */
#ifndef NEAP_SYSTEM_H
#define NEAP_SYSTEM_H

#include "neap/error.h"
#include "neap/job.h"
#include "neap/record.h"

typedef struct neap_system neap_system;
typedef struct neap_reader neap_reader; /* Each system casts this to a type of its own. */

#define NEAP_NO_OFFSET ((int64_t)-1)
#define NEAP_UNKNOWN_END INT64_MAX

typedef enum {
    NEAP_READ_RECORD,
    NEAP_READ_BEHIND, /* None yet, but a backlog is on its way, or nothing has been heard so far. */
    NEAP_READ_QUIET,  /* None, and probably at the head: only markers or an open transaction may remain. */
    NEAP_READ_HEAD,   /* None: all that has been written so far was read. */
    NEAP_READ_END,    /* None, ever again. Only inputs and tables' files end, never repartitions. */
    NEAP_READ_GAP     /* The position is no longer in the log. */
} neap_read;

/* Tells one record from whatever else might come to stand at its offset, in a topic that was made again or a
 * log that was truncated. */
typedef struct {
    int64_t offset; /* NEAP_NO_OFFSET for no record. */
    int64_t hash;
} neap_fingerprint;

#define NEAP_NO_FINGERPRINT ((neap_fingerprint){NEAP_NO_OFFSET, 0})

/* One partition of one source. The runtime names it; `locate` fills in the rest. */
typedef struct {
    int source;
    int32_t partition;
    int64_t oldest;
    int64_t end;        /* After the last record, committed or not, as of after `checkpoint` was read. A
                           file that cannot tell cheaply gives NEAP_UNKNOWN_END. */
    int64_t checkpoint; /* Inputs only: the committed, stable offset, or NEAP_NO_OFFSET. */
    char *metadata;     /* What was committed with it, or NULL. The runtime frees it. */
    int64_t tombstone_retention_ms; /* Changelogs only; NEAP_NEVER if tombstones stay. */
    bool replaced; /* Inputs only: the last reader found other records than it had been given before. */
} neap_location;

typedef struct {
    int source;
    int32_t partition;
    int64_t offset; /* The next to read. */
    const char *metadata;
} neap_position;

/* What one task adds to one changelog. */
typedef struct {
    int source;
    int32_t partition;
    neap_bytes pairs;    /* Keys and values, packed; a nil value is a tombstone. Never empty. */
    int64_t last_offset; /* Set by the system on success: where the last pair went. */
} neap_changes;

typedef struct neap_destination neap_destination;

typedef struct {
    const neap_destination *destination;
    const neap_record *record;
} neap_commit_record;

/* Waits until all output sent before it is acknowledged, and then writes positions, changes and records
 * together or not at all. Tasks that it does not name keep their checkpoints. With no positions it only
 * waits. */
typedef struct {
    neap_position *positions;
    size_t position_count;
    neap_changes *changes;
    size_t changes_count;
    neap_commit_record *records; /* For destinations that are `written_by_commit`; each task's in order. */
    size_t record_count;
} neap_commit;

typedef enum {
    /* These tasks are ours too. The first assignment is announced even if it is empty. */
    NEAP_EVENT_ASSIGNED,
    /* These tasks must go, and may checkpoint first. No other of these three events comes before `release`.
     */
    NEAP_EVENT_REVOKED,
    /* Like REVOKED, but others may own them already: a commit in flight is answered soon, and never retried.
     */
    NEAP_EVENT_LOST,
    NEAP_EVENT_LOCATED,
    NEAP_EVENT_COMMITTED,
    /* The commit may or may not have happened. The runtime locates its tasks again, and learns which. */
    NEAP_EVENT_COMMIT_FAILED,
    /* Some output will never arrive. Every commit fails until `abort`, and all tasks restart. */
    NEAP_EVENT_OUTPUT_LOST,
    /* A source's partition count changed; `partition_count` now gives the new one. */
    NEAP_EVENT_RESIZED,
    /* The job cannot go on. Commits are still answered, so that what came before can be checkpointed. */
    NEAP_EVENT_FAILED
} neap_event_kind;

/* Its pointers hold until the next `poll`. */
typedef struct {
    neap_event_kind kind;
    const int32_t *partitions;
    size_t partition_count;
    const char *message; /* The cause, for COMMIT_FAILED, OUTPUT_LOST and FAILED. */
} neap_event;

/* A topic that can be written. The system owns it, extends it, and keeps it until it is destroyed. Its limits
 * may change during `poll`. */
struct neap_destination {
    const char *topic;
    int32_t partition_count; /* May grow during `poll`. */
    size_t max_record_bytes; /* A record whose neap_record_size is within this is sure to be accepted. */
    int64_t retention_ms;    /* Records whose timestamps are this old get deleted; 0 if none are. */
    /* The broker refuses a timestamp that is further than this from its clock; 0 for no limit. */
    int64_t max_ahead_ms, max_behind_ms;
    bool starts_at_1970;    /* It cannot hold a negative timestamp. */
    bool needs_key;         /* It is compacted. */
    bool gone;              /* It was deleted, so a send must look it up again. */
    bool written_by_commit; /* Its records go into a neap_commit, and never to `send`. */
    bool warned_of_age;     /* For the runtime's use. */
};

typedef enum { NEAP_FOUND, NEAP_NOT_FOUND, NEAP_UNAVAILABLE } neap_lookup;

typedef enum {
    NEAP_WORK_MEMBERSHIP,
    NEAP_WORK_LOCATE,
    NEAP_WORK_READ, /* Of one partition. */
    NEAP_WORK_OUTPUT,
    NEAP_WORK_COMMIT,
    NEAP_WORK_DESTINATION
} neap_work;

typedef enum {
    NEAP_WAIT_BROKER,
    NEAP_WAIT_REPLICAS,
    NEAP_WAIT_QUOTA,
    NEAP_WAIT_SIGN_IN,
    NEAP_WAIT_TRANSACTION,
    NEAP_WAIT_REBALANCE,
    /* The runtime's own. */
    NEAP_WAIT_RESTORE,
    NEAP_WAIT_WATERMARK,
    NEAP_WAIT_RETRY,
    NEAP_WAIT_RELOAD,
    NEAP_WAIT_SCRIPT,
    NEAP_WAIT_DISK,
    NEAP_WAIT_SCHEMA_REGISTRY,
    NEAP_WAIT_SERVICE,
    NEAP_WAIT_CAUSES
} neap_wait_cause;

/* What holds some work up. */
typedef struct {
    neap_wait_cause cause;
    int64_t waited_ms;
    char detail[640]; /* Goes on from "it waits for". */
} neap_obstacle;

typedef struct {
    /* Makes progress, and gives the next event; false when there is none. */
    bool (*poll)(neap_system *system, neap_event *event);
    /* 0 when another step would find work that `descriptor` does not announce; NEAP_NEVER for no deadline. */
    int64_t (*wake_in_ms)(neap_system *system);
    /* The tasks of the last REVOKED or LOST event have stopped. */
    void (*release)(neap_system *system);

    /* 0 for a source with no partitions, such as a file that was not given. */
    int32_t (*partition_count)(neap_system *system, int source);
    /* In a bounded run, a number that says how far a task's inputs reach in this container. It is the same in
     * containers that saw the same ends, and greater in a later run that has more to read. */
    int64_t (*horizon)(neap_system *system, int32_t partition);
    /* Answered by LOCATED, however long that takes. One at a time; the runtime keeps the array until then. */
    void (*locate)(neap_system *system, neap_location *locations, size_t count);

    /* Starts at the first record at or after `offset`; a failure arrives as FAILED. On files, an `offset` of
     * NEAP_UNKNOWN_END passes over all that is there now. Readers see committed records only. */
    neap_reader *(*open)(neap_system *system, int source, int32_t partition, int64_t offset);
    void (*close)(neap_system *system, neap_reader *reader);
    /* Gives the same record until `pop`; it stays valid until then, or `close`. The runtime may leave a
     * reader alone for any length of time, and that must neither stall the others nor take unbounded memory.
     */
    neap_read (*peek)(neap_reader *reader, const neap_record **record);
    void (*pop)(neap_reader *reader);
    /* The next offset to read. When no record waits, it is past any transaction markers that were skipped.
     * It goes back only in a job that is failing, because a record that was taken for a marker has arrived.
     */
    int64_t (*position)(neap_reader *reader);
    /* How many records are not popped yet, at least roughly: exact when it is 0 or 1, and -1 if unknown. */
    int64_t (*lag)(neap_reader *reader);

    /* Finds where `output` (or a changelog, for its size limit) writes: `topic` is the stream's own or one
     * that a send named. Copies what it needs. The topics that the job had at the start are known at once.
     * For another it may be UNAVAILABLE while the brokers are asked: the loop is woken when they have
     * answered, and calls again. NOT_FOUND is repeated for a second from when it was first given, and then
     * asked anew. */
    neap_lookup (*destination)(neap_system *system, const neap_stream *output, const char *topic,
                               neap_destination **destination, neap_error *error);
    /* Copies the record, whose partition is valid, into a buffer that leaves in full batches. False when
     * there is no room, and also during a commit that covers output: the runtime tries again after a wake-up.
     */
    bool (*send)(neap_system *system, neap_destination *destination, const neap_record *record);
    /* Makes all that was sent leave now. */
    void (*flush)(neap_system *system);
    /* Answered by COMMITTED or COMMIT_FAILED. One at a time; the runtime keeps `commit` until then. */
    void (*commit)(neap_system *system, neap_commit *commit);
    /* All tasks are going back to their checkpoints: takes back the output since the last commit where that
     * is possible, and forgets lost output. Never called with a commit in flight. */
    void (*abort)(neap_system *system);

    /* Leaves the group. All readers are closed; a `locate` or `commit` may be in flight. May block briefly.
     */
    void (*destroy)(neap_system *system);

    /* The rest are NULL in a system that has no brokers. */

    /* Where a partition of this container's ends: a few seconds old while its broker answers, and else the
     * last that was known, or NEAP_NO_OFFSET. Safe from any thread. */
    int64_t (*end)(neap_system *system, int source, int32_t partition);
    /* False if no such work is waiting. `source` and `partition` are for READ. */
    bool (*obstacle)(neap_system *system, neap_work work, int source, int32_t partition,
                     neap_obstacle *obstacle);
    /* Straight after `open`: the reader gives GAP unless the log still has this earlier record, or may have
     * lost it to compaction. */
    void (*expect)(neap_reader *reader, neap_fingerprint record);
    /* A late record before `offset`, of those that were popped or expected since the partition was opened. */
    neap_fingerprint (*fingerprint)(neap_system *system, int source, int32_t partition, int64_t offset);
} neap_system_methods;

struct neap_system {
    const neap_system_methods *methods;
    int descriptor; /* -1 for none. */
    /* A commit also covers the output sent before it, so it must name every task. */
    bool commits_cover_output;
    /* Repartitions are `written_by_commit`. */
    bool commits_write_repartitions;
    /* A changelog holds only the latest commit that named it, from `oldest` on: the local copy is the state,
     * and is saved at each checkpoint. */
    bool short_changelogs;
    /* The order of processing must depend on positions alone, so that a resumed run repeats it. */
    bool replayable;
    int64_t transaction_ms; /* How long that of the commit last answered took; 0 if it had none. */
};

/* For a system whose commits cover output only under exactly_once. A task that goes back to its checkpoint
 * sends its records again, and state after a repartition must not count them twice. With no state, they are
 * output like any other. */
static inline bool neap_repartitions_need_commits(const neap_job *job)
{
    return !job->exactly_once && job->store_count > 0 &&
           job->sources[job->input_count - 1].role == NEAP_STREAM_REPARTITION;
}

static inline neap_fingerprint neap_fingerprint_before(neap_system *system, int source, int32_t partition,
                                                       int64_t offset)
{
    return system->methods->fingerprint ? system->methods->fingerprint(system, source, partition, offset)
                                        : NEAP_NO_FINGERPRINT;
}

#endif
