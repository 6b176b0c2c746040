/* Records in Avro or Protobuf after a registry's prefix, as the files in neap/schemas describe them. They are
 * written here by hand, so that the check of a contender's output shares no code with it. */
#ifndef BENCH_FRAMED_H
#define BENCH_FRAMED_H

#include "events.h"

typedef struct {
    enum { FORMAT_JSON, FORMAT_AVRO, FORMAT_PROTOBUF } format;
    uint32_t schema_id;
} framing;

typedef struct {
    framing framing;
    int field; /* The number of the last one. */
    size_t size;
    unsigned char bytes[EVENT_JSON_SIZE];
} framed_record;

/* From BENCH_FORMAT and BENCH_SCHEMA_ID. JSON if they are not set. */
framing framing_from_environment(void);

framed_record framed_view(framing how, const event *view);
framed_record framed_projection(framing how, const event *view);
framed_record framed_count(framing how, const event *view, int64_t count);

/* The first field, if this is one of those records. Never negative. */
int64_t framed_id(framing how, const unsigned char *bytes, size_t size);

#endif
