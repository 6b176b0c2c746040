#include "table_keys.h"

#include "hash.h"
#include "neap/canonical_key.h"

neap_bytes neap_table_keys_spell(neap_serde serde, neap_bytes key, neap_buffer *room)
{
    return serde.kind == NEAP_SERDE_JSON      ? neap_canonical_json(key, room)
           : serde.kind == NEAP_SERDE_MSGPACK ? neap_canonical_msgpack(key, room)
                                              : key;
}

neap_bytes neap_table_keys_of_record(const neap_stream *stream, neap_serde serde, const neap_record *record,
                                     neap_buffer *room)
{
    neap_bytes key = neap_stream_key(stream, record->key, room);
    bool is_spelt = stream->value.unwraps && stream->key.kind == NEAP_SERDE_STRING;
    return !key.data || is_spelt ? key : neap_table_keys_spell(serde, key, room);
}

neap_bytes neap_table_keys_flip(neap_serde serde, neap_bytes key, char room[sizeof(int64_t)])
{
    if (serde.kind != NEAP_SERDE_INTEGER || key.size != sizeof(int64_t))
        return key;
    neap_int64_write(room, neap_int64_read(key.data) ^ INT64_MIN);
    return (neap_bytes){room, key.size};
}

void neap_key_evidence_add(neap_key_evidence *evidence, const neap_record *record, neap_bytes canonical,
                           int32_t partition_count)
{
    if (evidence->keys++ == 0)
        evidence->first_hash = (int64_t)neap_hash(record->value, neap_hash(record->key, 0)) | 1;
    bool respelt = !neap_bytes_equal(record->key, canonical);
    unsigned found = neap_placement_explain(canonical, record->partition, partition_count,
                                            evidence->as_values | evidence->written | NEAP_PLACED_BY_MURMUR2);
    evidence->strays += !(found & NEAP_PLACED_BY_MURMUR2);
    evidence->respelt += respelt;
    evidence->as_values &= found;
    evidence->written &=
        respelt ? neap_placement_explain(record->key, record->partition, partition_count, evidence->written)
                : found;
}

void neap_key_evidence_merge(neap_key_evidence *evidence, const neap_key_evidence *other)
{
    evidence->first_hash = evidence->first_hash ? evidence->first_hash : other->first_hash;
    evidence->keys += other->keys;
    evidence->strays += other->strays;
    evidence->respelt += other->respelt;
    evidence->written &= other->written;
    evidence->as_values &= other->as_values;
}
