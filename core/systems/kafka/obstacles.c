/* Asks each part of the system how long its work has waited, and for what. */
#include "diagnosis.h"
#include "system.h"

#define COORDINATOR_ADVICE " (on a small cluster, check transaction.state.log.replication.factor)"

static bool output_obstacle(kafka_system *kafka, neap_obstacle *obstacle)
{
    obstacle->waited_ms = kafka_committer_unready_ms(kafka->committer);
    if (obstacle->waited_ms >= 0) {
        kafka_blame(obstacle, NEAP_WAIT_BROKER, "%s",
                    kafka->base.commits_cover_output
                        ? "the broker that coordinates its transactions" COORDINATOR_ADVICE
                        : "a broker to take its output");
        return true;
    }
    obstacle->waited_ms = kafka_ledger_waited_ms(&kafka->output.ledger);
    if (kafka->refused_since_ms && kafka_now_ms() - kafka->refused_since_ms > obstacle->waited_ms)
        obstacle->waited_ms = kafka_now_ms() - kafka->refused_since_ms;
    kafka_blame(obstacle, NEAP_WAIT_BROKER, "a broker to acknowledge its output");
    return obstacle->waited_ms >= 0;
}

/* What the work itself can tell. */
static bool first_obstacle(kafka_system *kafka, neap_work work, int source, int32_t partition,
                           neap_obstacle *obstacle)
{
    neap_error topic;
    switch (work) {
    case NEAP_WORK_MEMBERSHIP:
        obstacle->waited_ms = kafka_group_rebalancing_ms(kafka->group);
        kafka_blame(obstacle, NEAP_WAIT_REBALANCE,
                    "the broker that coordinates its group to complete a rebalance");
        return obstacle->waited_ms >= 0;
    case NEAP_WORK_LOCATE:
        return kafka_surveyor_obstacle(kafka->surveyor, obstacle);
    case NEAP_WORK_READ:
        return kafka_reader_obstacle(kafka_partitions_get(&kafka->partitions, source, partition), obstacle);
    case NEAP_WORK_OUTPUT:
        return output_obstacle(kafka, obstacle);
    case NEAP_WORK_COMMIT:
        obstacle->waited_ms = kafka_now_ms() - kafka->committing_since_ms;
        if (kafka_group_rebalancing_ms(kafka->group) >= 0)
            kafka_blame(obstacle, NEAP_WAIT_REBALANCE, "a rebalance to end, so that it can commit");
        else
            kafka_blame(obstacle, NEAP_WAIT_BROKER, "a broker to commit its checkpoint%s",
                        kafka->link.job->store_count > 0 ? COORDINATOR_ADVICE : "");
        return kafka->committing;
    case NEAP_WORK_DESTINATION:
        obstacle->waited_ms = kafka_metadata_lookup_ms(kafka->metadata, &topic);
        if (obstacle->waited_ms >= 0)
            kafka_blame(obstacle, NEAP_WAIT_BROKER, "a broker to describe the topic '%s'", topic.message);
        return obstacle->waited_ms >= 0;
    }
    return false;
}

bool kafka_system_obstacle(neap_system *system, neap_work work, int source, int32_t partition,
                           neap_obstacle *obstacle)
{
    kafka_system *kafka = (kafka_system *)system;
    if (!first_obstacle(kafka, work, source, partition, obstacle))
        return false;
    kafka_diagnose(&kafka->catalog, work == NEAP_WORK_READ ? kafka->catalog.sources[source] : NULL, partition,
                   obstacle);
    return true;
}
