#include "schema_codec.h"

const neap_schema_codec neap_json_schema_codec = {.format = &neap_json_schema_format};
