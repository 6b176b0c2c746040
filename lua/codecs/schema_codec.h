/* Lua values to and from the bytes of one format of schemas, with no prefix. The rules of codecs.h hold.
 *
 * A decoder or an encoder is compiled once. It is a userdata, which is valid while Lua keeps it. The schemas
 * outlive its use, but not its finalizer. Compiling raises when Lua has no memory left. */
#ifndef NEAP_SCHEMA_CODEC_H
#define NEAP_SCHEMA_CODEC_H

#include "codecs.h"
#include "neap/schema.h"

typedef struct {
    const neap_schema_format *format;
    /* These push a userdata and return it, or push nothing and return NULL. `reader` may be `writer`. */
    void *(*push_decoder)(neap_codecs *codecs, lua_State *L, const neap_schema_type *writer,
                          const neap_schema_type *reader, neap_error *error);
    void *(*push_encoder)(neap_codecs *codecs, lua_State *L, const neap_schema_type *type, neap_error *error);
    /* Pushes one value if it succeeds, which is nil if the whole of it is null. */
    bool (*decode)(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error);
    /* Appends to `out`. Equal values give equal bytes. */
    bool (*encode)(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error);

    /* For files and specs. The first gives a value as JSON must have it, for the second to take it for the
     * same. The second takes a value as an input has it, so a field that it lacks has its default, and is not
     * null. */
    bool (*decode_for_json)(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error);
    bool (*encode_input)(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error);
} neap_schema_codec;

extern const neap_schema_codec neap_avro_codec, neap_protobuf_codec, neap_json_schema_codec;

const neap_schema_codec *neap_schema_codec_of(const neap_schema_format *format);

#endif
