/* The list of the codecs for schemas. */
#include "schema_codec.h"

const neap_schema_codec *neap_schema_codec_of(const neap_schema_format *format)
{
    return format == neap_avro_codec.format       ? &neap_avro_codec
           : format == neap_protobuf_codec.format ? &neap_protobuf_codec
                                                  : &neap_json_schema_codec;
}
