/* Tells which of Kafka's usual partitioners could have put a key in the partition where it was found. */
#ifndef NEAP_PLACEMENT_H
#define NEAP_PLACEMENT_H

#include "neap/bytes.h"

/* As bits, so that a number is a set of them. */
typedef enum {
    NEAP_PLACED_BY_MURMUR2 = 1 << 0, /* Java's, and Neap's own. */
    NEAP_PLACED_BY_CRC32 = 1 << 1,   /* librdkafka's default, and so kcat's. */
    NEAP_PLACED_BY_FNV1A = 1 << 2,   /* Sarama's. */
    NEAP_PLACED_BY_ANY = (1 << 3) - 1
} neap_placed_by;

/* Those of the `candidates` that give this key this partition. */
unsigned neap_placement_explain(neap_bytes key, int32_t partition, int32_t partition_count,
                                unsigned candidates);
/* Whether it can be no coincidence that a partitioner explains this many different keys. */
bool neap_placement_is_certain(int64_t keys, int32_t partition_count);
/* Names the first of a set, for an error: "CRC32 (the default of kcat and librdkafka)". Takes an empty one.
 */
const char *neap_placement_name(unsigned set);
/* The value of librdkafka's `partitioner` for the first of a set that is not empty. */
const char *neap_placement_setting(unsigned set);

#endif
