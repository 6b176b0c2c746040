#include "neap/schema.h"

const neap_schema_format neap_json_schema_format = {.name = "json_schema", .registry_name = "JSON"};
