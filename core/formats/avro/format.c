#include "neap/schema.h"

const neap_schema_format neap_avro_format = {.name = "avro", .registry_name = "AVRO"};
