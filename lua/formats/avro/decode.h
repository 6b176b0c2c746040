/* Avro's bytes to Lua values, by the steps of a resolution. These are methods of a neap_schema_codec. */
#ifndef NEAP_AVRO_DECODE_H
#define NEAP_AVRO_DECODE_H

#include "schema_codec.h"

void *neap_avro_push_decoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *writer,
                             const neap_schema_type *reader, neap_error *error);
bool neap_avro_decode(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error);
bool neap_avro_decode_for_json(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error);

#endif
