#include "neap/placement.h"

#include <stdlib.h>
#include <zlib.h>

#include "neap/record.h"

#define LONGEST_ODDS 65536

static int32_t by_crc32(neap_bytes key, int32_t count)
{
    return (int32_t)(crc32_z(0, (const Bytef *)key.data, key.size) % (uint32_t)count);
}

/* librdkafka has this too, but only the command links it. */
static int32_t by_fnv1a(neap_bytes key, int32_t count)
{
    uint32_t hash = 0x811c9dc5;
    for (size_t i = 0; i < key.size; i++)
        hash = (hash ^ (unsigned char)key.data[i]) * 0x01000193;
    return abs((int32_t)hash % count);
}

/* In the order of their bits. */
static const struct {
    int32_t (*place)(neap_bytes key, int32_t count);
    const char *name, *setting;
} partitioners[] = {
    {neap_record_partition, "murmur2 (the default of Java's producer and of Neap)", "murmur2_random"},
    {by_crc32, "CRC32 (the default of kcat and librdkafka)", "consistent_random"},
    {by_fnv1a, "FNV-1a (the default of Sarama)", "fnv1a_random"},
};

unsigned neap_placement_explain(neap_bytes key, int32_t partition, int32_t partition_count,
                                unsigned candidates)
{
    unsigned found = 0;
    for (size_t i = 0; i < NEAP_COUNT(partitioners); i++)
        if (candidates & 1U << i && partitioners[i].place(key, partition_count) == partition)
            found |= 1U << i;
    return found;
}

bool neap_placement_is_certain(int64_t keys, int32_t partition_count)
{
    int64_t odds = 1;
    for (int64_t i = 0; i < keys && partition_count > 1 && odds < LONGEST_ODDS; i++)
        odds *= partition_count;
    return odds >= LONGEST_ODDS;
}

const char *neap_placement_name(unsigned set)
{
    return set ? partitioners[__builtin_ctz(set)].name : "a partitioner that Neap does not know";
}

const char *neap_placement_setting(unsigned set)
{
    return partitioners[__builtin_ctz(set)].setting;
}
