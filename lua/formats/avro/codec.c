#include "schema_codec.h"

const neap_schema_codec neap_avro_codec = {.format = &neap_avro_format};
