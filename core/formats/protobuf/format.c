#include "neap/schema.h"

const neap_schema_format neap_protobuf_format = {.name = "protobuf", .registry_name = "PROTOBUF"};
