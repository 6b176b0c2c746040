#include "schema_codec.h"

const neap_schema_codec neap_protobuf_codec = {.format = &neap_protobuf_format};
