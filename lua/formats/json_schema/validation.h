/* Whether a JSON value fits a schema. It is here, and not in the core, for the exact arithmetic of decimals.
 *
 * Work is counted in steps, so that a schema or a pattern that would take for ever fails the same way on each
 * run. Nothing here calls Lua. */
#ifndef NEAP_JSON_SCHEMA_VALIDATION_H
#define NEAP_JSON_SCHEMA_VALIDATION_H

#include "neap/json_schema.h"

#define NEAP_VALIDATION_STEPS 2000000
#define NEAP_VALIDATION_STEPS_PER_BYTE 100

typedef struct {
    const char *at;                /* Of the value. */
    neap_json_kind kind;           /* Likewise. */
    const neap_json_node *schema;  /* The subschema that it broke. */
    neap_json_keyword keyword;     /* TYPE also for the schema `false`. */
    const neap_json_node *missing; /* The name of a required member. */
    size_t matches;                /* For oneOf. */
} neap_violation;

typedef struct {
    int64_t steps; /* That are left. Negative if validation gave up, and then its answer means nothing. */
    /* If set, {} may stand for [] where only that fits, and this gets a pointer to each that does. */
    neap_buffer *arrays;
    neap_violation violation;
    int depth;
    neap_buffer scratch;
} neap_validation;

bool neap_json_validate(neap_validation *self, const neap_json_node *schema, const neap_json_node *value);

#endif
