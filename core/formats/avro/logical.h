/* Logical types, and the names of the kinds that they annotate. */
#ifndef NEAP_AVRO_LOGICAL_H
#define NEAP_AVRO_LOGICAL_H

#include <jansson.h>

#include "neap/avro.h"

typedef struct {
    neap_avro_logical logical;
    int precision, scale;
    const char *name; /* NULL if it is plain. */
} avro_annotation;

extern const char *const neap_avro_kind_names[NEAP_AVRO_UNION + 1];

/* Plain if the logical type is unknown or invalid. `size` is that of a fixed. */
avro_annotation neap_avro_annotation_of(const json_t *definition, neap_avro_kind kind, size_t size);
neap_avro_family neap_avro_family_of(neap_avro_kind kind, neap_avro_logical logical);

#endif
