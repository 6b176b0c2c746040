/* What retention, compaction and operators do to the topics of a memory cluster. Call these between two steps
 * of a container. */
#ifndef SIMULATION_TOPICS_H
#define SIMULATION_TOPICS_H

#include "neap/systems.h"

/* Drops the records before `offset`, as retention does. */
void neap_cluster_truncate(neap_cluster *cluster, const char *topic, int32_t partition, int64_t offset);
/* From now on changelogs' records take their timestamps from `clock`, and compaction drops their older
 * tombstones. */
void neap_cluster_expire_tombstones(neap_cluster *cluster, const neap_clock *clock, int64_t retention_ms);
/* Keeps only the last record of each key. Offsets stay as they are. */
void neap_cluster_compact(neap_cluster *cluster, const char *topic);
/* Lookups find no such topic, and destinations for it are gone; false brings it back. Its records stay. */
void neap_cluster_withdraw(neap_cluster *cluster, const char *topic, bool withdrawn);
/* Deletes a topic and makes it again, empty and counting from 0. */
void neap_cluster_recreate(neap_cluster *cluster, const char *topic);
/* Replaces a checkpoint and drops its metadata, as Kafka's tools do. NEAP_NO_OFFSET expires it. */
void neap_cluster_reset(neap_cluster *cluster, const char *topic, int32_t partition, int64_t offset);

#endif
