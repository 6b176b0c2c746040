#include "table_keys.h"

#include "hash.h"
#include "neap/canonical_key.h"
#include "neap/framing.h"

neap_bytes neap_table_keys_spell(neap_serde serde, neap_bytes key, neap_buffer *room)
{
    if (serde.schema)
        return key;
    return serde.form == NEAP_FORM_JSON      ? neap_canonical_json(key, room)
           : serde.form == NEAP_FORM_MSGPACK ? neap_canonical_msgpack(key, room)
                                             : key;
}

neap_bytes neap_table_keys_of_record(const neap_stream *stream, neap_serde serde, const neap_record *record,
                                     neap_buffer *room)
{
    neap_bytes key = neap_stream_key(stream, record->key, room);
    bool is_spelt = stream->value.unwraps && stream->key.form == NEAP_FORM_TEXT;
    return !key.data || is_spelt ? key : neap_table_keys_spell(serde, key, room);
}

neap_bytes neap_table_keys_flip(neap_serde serde, neap_bytes key, char room[sizeof(int64_t)])
{
    if (serde.form != NEAP_FORM_INT64 || key.size != sizeof(int64_t))
        return key;
    neap_int64_write(room, neap_int64_read(key.data) ^ INT64_MIN);
    return (neap_bytes){room, key.size};
}

int64_t neap_table_keys_frame(const neap_stream *stream, const neap_record *record)
{
    neap_bytes prefix = {record->key.data, 0};
    neap_frame frame;
    if (neap_serde_uses_registry(&stream->key) &&
        neap_framing_read(record->key, record->headers, true, &frame, NULL))
        prefix.size = record->key.size - frame.body.size;
    return (int64_t)neap_hash(prefix, neap_hash(neap_bytes_of(stream->key.name), 0)) | 1;
}

static void add_frame(neap_key_evidence *evidence, int64_t frame)
{
    if (frame && frame != evidence->frame)
        evidence->frame = evidence->frame ? NEAP_MIXED_FRAMES : frame;
}

void neap_key_evidence_add(neap_key_evidence *evidence, const neap_stream *stream, const neap_record *record,
                           neap_bytes canonical, int32_t partition_count)
{
    if (evidence->keys++ == 0)
        evidence->first_hash = (int64_t)neap_hash(record->value, neap_hash(record->key, 0)) | 1;
    add_frame(evidence, neap_table_keys_frame(stream, record));
    if (stream->key.schema) /* Its stored form is no spelling that a producer writes. */
        canonical = record->key;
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
    add_frame(evidence, other->frame);
    evidence->keys += other->keys;
    evidence->strays += other->strays;
    evidence->respelt += other->respelt;
    evidence->written &= other->written;
    evidence->as_values &= other->as_values;
}
