/* The schemas that a table's rows name. A lookup cannot wait for the registry, so a copy takes a record only
 * once they are known, and one that goes on from its label first asks for those of its earlier rows. */
#ifndef NEAP_TABLE_SCHEMAS_H
#define NEAP_TABLE_SCHEMAS_H

#include <jansson.h>

#include "environment.h"

/* Zeroed is none. */
typedef struct {
    neap_buffer ids;        /* Of neap_schema_id: those of values. Keys are stored decoded. */
    neap_schema_id awaited; /* The last that it had to wait for. */
} neap_table_schemas;

/* NOT_FOUND if the record's value names a schema that the registry lacks, so that it cannot be a row. */
neap_lookup neap_table_schemas_add(neap_table_schemas *schemas, const neap_env *env,
                                   const neap_record *record, neap_error *error);
/* FOUND once all of them are. */
neap_lookup neap_table_schemas_fetch(neap_table_schemas *schemas, const neap_env *env);

/* As a label has them. */
json_t *neap_table_schemas_pack(const neap_table_schemas *schemas);
void neap_table_schemas_unpack(neap_table_schemas *schemas, json_t *list);
void neap_table_schemas_free(neap_table_schemas *schemas);

#endif
