/* Lua values to Avro's bytes. These are methods of a neap_schema_codec.
 *
 * A field that is nil is null if its type allows that, since a null decodes to nil, and else is its default.
 * In an input the default comes first. */
#ifndef NEAP_AVRO_ENCODE_H
#define NEAP_AVRO_ENCODE_H

#include "schema_codec.h"

void *neap_avro_push_encoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *type,
                             neap_error *error);
bool neap_avro_encode(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error);
bool neap_avro_encode_input(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error);

#endif
