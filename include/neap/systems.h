/* The three systems, for the drivers that choose one. */
#ifndef NEAP_SYSTEMS_H
#define NEAP_SYSTEMS_H

#include <signal.h>

#include "neap/clock.h"
#include "neap/state_folder.h"
#include "neap/system.h"

/* Kafka */

typedef struct {
    const char *brokers;
    const char *processor_id;        /* The job's, or a generated one. */
    const neap_state_folder *folder; /* For the transactional id; NULL if none is needed. */
    int32_t create_topics;           /* The partitions of missing topics; 0 makes a missing one an error. */
    bool bounded;                    /* Inputs end at the offsets seen now. */
    const volatile sig_atomic_t *interrupted; /* Set to give up connecting; may be NULL. */
} neap_kafka_options;

/* Judges the job's kafka.* keys, with no broker. */
bool neap_kafka_check(const neap_job *job, neap_error *error);
/* Blocks until the brokers and topics are checked, for under 30 s. NULL on failure. */
neap_system *neap_kafka_open(const neap_job *job, const neap_kafka_options *options, neap_error *error);

/* Files */

#define NEAP_KCAT_PARTITION_LIMIT 10000

typedef enum { NEAP_FORMAT_VALUES, NEAP_FORMAT_RECORDS, NEAP_FORMAT_KCAT } neap_line_format;

typedef struct {
    const char *id;   /* An input, a table or an output. */
    const char *path; /* "-" for standard input or output. */
} neap_file_binding;

typedef struct {
    const neap_file_binding *inputs, *outputs;
    size_t input_count, output_count;
    neap_line_format input_format, output_format;
    bool follow;
    int32_t partitions; /* Of the topics that kcat's dumps are of; 0 leaves it to the dumps. */
    const volatile sig_atomic_t *interrupted; /* Set to give up reading dumps; may be NULL. */
    const char *state_folder;                 /* NULL when nothing is kept. */
} neap_files_options;

/* Blocks while it scans dumps. NULL on failure, with `usage` set if the fault is in the options, such as a
 * missing file. */
neap_system *neap_files_open(const neap_job *job, const neap_files_options *options, bool *usage,
                             neap_error *error);
/* The reader of an output pipe went away. The system reported FAILED, but the command should end quietly. */
bool neap_files_pipe_closed(const neap_system *system);

/* Memory: a cluster holds topics and checkpoints, and outlives the systems that connect to it. */

typedef struct neap_cluster neap_cluster;

/* Topics appear on first use, each with `partitions` partitions. */
neap_cluster *neap_cluster_create(int32_t partitions);
/* All its systems are destroyed first. */
void neap_cluster_destroy(neap_cluster *cluster);
/* Joins as a container, which starts with all tasks unless it has company. Output is buffered until a flush,
 * a full batch or a commit (under exactly_once: a commit), and destroying the system drops what is buffered.
 * As on Kafka, a job with state writes its repartitions only in commits. Sends past 1 MiB are too large, as
 * on a default broker. */
neap_system *neap_cluster_connect(neap_cluster *cluster, const neap_job *job);

/* Appends to `record->partition`, at `record->offset` if that is past the end, which leaves a gap. */
void neap_cluster_append(neap_cluster *cluster, const char *topic, const neap_record *record);
/* Visits the records that became visible on output `id` since the last call, in the order sent. */
void neap_cluster_take(neap_cluster *cluster, const char *id,
                       void (*visit)(void *argument, const char *topic, const neap_record *record),
                       void *argument);
/* NEAP_NO_OFFSET if there is none. */
int64_t neap_cluster_checkpoint(const neap_cluster *cluster, const char *topic, int32_t partition);
/* Raises a topic's partition count. New tasks go to the first container. */
void neap_cluster_grow(neap_cluster *cluster, const char *topic, int32_t partitions);
/* Ends the inputs after what they hold now; false opens them again, for a later run. */
void neap_cluster_end_inputs(neap_cluster *cluster, bool ended);
/* Gives a connected system exactly these tasks: it is told of revocations first, then of assignments. */
void neap_cluster_assign(neap_system *system, const int32_t *partitions, size_t count);

#endif
