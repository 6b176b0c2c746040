#include "decode.h"
#include "encode.h"

const neap_schema_codec neap_avro_codec = {
    &neap_avro_format, neap_avro_push_decoder,    neap_avro_push_encoder, neap_avro_decode,
    neap_avro_encode,  neap_avro_decode_for_json, neap_avro_encode_input};
