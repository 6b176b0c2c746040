#include "logical.h"

#include <limits.h>

#define DIGITS_PER_BIT 0.30102999566398120

const char *const neap_avro_kind_names[] = {"null",   "boolean", "int",  "long",  "float", "double", "bytes",
                                            "string", "record",  "enum", "fixed", "array", "map",    "union"};

static const struct {
    const char *name;
    neap_avro_kind kind;
    neap_avro_logical logical;
    int scale;
    size_t size;
} known[] = {
    {"decimal", NEAP_AVRO_BYTES, NEAP_AVRO_DECIMAL, 0, 0},
    {"decimal", NEAP_AVRO_FIXED, NEAP_AVRO_DECIMAL, 0, 0},
    {"big-decimal", NEAP_AVRO_BYTES, NEAP_AVRO_BIG_DECIMAL, 0, 0},
    {"uuid", NEAP_AVRO_STRING, NEAP_AVRO_UUID, 0, 0},
    {"uuid", NEAP_AVRO_FIXED, NEAP_AVRO_UUID, 0, NEAP_AVRO_UUID_BYTES},
    {"duration", NEAP_AVRO_FIXED, NEAP_AVRO_DURATION, 0, NEAP_AVRO_DURATION_PARTS * sizeof(uint32_t)},
    {"date", NEAP_AVRO_INT, NEAP_AVRO_DATE, 0, 0},
    {"time-millis", NEAP_AVRO_INT, NEAP_AVRO_TIME, 3, 0},
    {"time-micros", NEAP_AVRO_LONG, NEAP_AVRO_TIME, 6, 0},
    {"timestamp-millis", NEAP_AVRO_LONG, NEAP_AVRO_TIMESTAMP, 3, 0},
    {"timestamp-micros", NEAP_AVRO_LONG, NEAP_AVRO_TIMESTAMP, 6, 0},
    {"timestamp-nanos", NEAP_AVRO_LONG, NEAP_AVRO_TIMESTAMP, 9, 0},
    {"local-timestamp-millis", NEAP_AVRO_LONG, NEAP_AVRO_LOCAL_TIMESTAMP, 3, 0},
    {"local-timestamp-micros", NEAP_AVRO_LONG, NEAP_AVRO_LOCAL_TIMESTAMP, 6, 0},
    {"local-timestamp-nanos", NEAP_AVRO_LONG, NEAP_AVRO_LOCAL_TIMESTAMP, 9, 0},
    /* Debezium gives a unit only in connect.name, and changes it when a column's precision changes. */
    {"io.debezium.time.Date", NEAP_AVRO_INT, NEAP_AVRO_DATE, 0, 0},
    {"io.debezium.time.Time", NEAP_AVRO_INT, NEAP_AVRO_TIME, 3, 0},
    {"io.debezium.time.MicroTime", NEAP_AVRO_LONG, NEAP_AVRO_TIME, 6, 0},
    {"io.debezium.time.NanoTime", NEAP_AVRO_LONG, NEAP_AVRO_TIME, 9, 0},
    {"io.debezium.time.Timestamp", NEAP_AVRO_LONG, NEAP_AVRO_TIMESTAMP, 3, 0},
    {"io.debezium.time.MicroTimestamp", NEAP_AVRO_LONG, NEAP_AVRO_TIMESTAMP, 6, 0},
    {"io.debezium.time.NanoTimestamp", NEAP_AVRO_LONG, NEAP_AVRO_TIMESTAMP, 9, 0},
};

static avro_annotation decimal_of(const json_t *definition, neap_avro_kind kind, size_t size)
{
    const json_t *given_scale = json_object_get(definition, "scale");
    json_int_t precision = json_integer_value(json_object_get(definition, "precision"));
    json_int_t scale = json_integer_value(given_scale);
    double most = kind == NEAP_AVRO_FIXED ? (8.0 * (double)size - 1) * DIGITS_PER_BIT : INT_MAX;
    if (precision < 1 || precision > INT_MAX || (double)precision > most || scale < 0 || scale > precision ||
        (given_scale && !json_is_integer(given_scale)))
        return (avro_annotation){0};
    return (avro_annotation){NEAP_AVRO_DECIMAL, (int)precision, (int)scale, "decimal"};
}

avro_annotation neap_avro_annotation_of(const json_t *definition, neap_avro_kind kind, size_t size)
{
    const char *name = json_string_value(json_object_get(definition, "logicalType"));
    const char *connect_name = json_string_value(json_object_get(definition, "connect.name"));
    if (!name && connect_name && strchr(connect_name, '.'))
        name = connect_name;
    for (size_t i = 0; name && i < NEAP_COUNT(known); i++) {
        if (known[i].kind != kind || strcmp(known[i].name, name) != 0 ||
            (known[i].size && known[i].size != size))
            continue;
        return known[i].logical == NEAP_AVRO_DECIMAL
                   ? decimal_of(definition, kind, size)
                   : (avro_annotation){known[i].logical, 0, known[i].scale, known[i].name};
    }
    return (avro_annotation){0};
}

neap_avro_family neap_avro_family_of(neap_avro_kind kind, neap_avro_logical logical)
{
    static const neap_avro_family families[NEAP_AVRO_UNION + 1] = {
        [NEAP_AVRO_INT] = NEAP_AVRO_FAMILY_INTEGER,   [NEAP_AVRO_LONG] = NEAP_AVRO_FAMILY_INTEGER,
        [NEAP_AVRO_FLOAT] = NEAP_AVRO_FAMILY_FLOAT,   [NEAP_AVRO_DOUBLE] = NEAP_AVRO_FAMILY_FLOAT,
        [NEAP_AVRO_BYTES] = NEAP_AVRO_FAMILY_STRING,  [NEAP_AVRO_STRING] = NEAP_AVRO_FAMILY_STRING,
        [NEAP_AVRO_ENUM] = NEAP_AVRO_FAMILY_STRING,   [NEAP_AVRO_FIXED] = NEAP_AVRO_FAMILY_STRING,
        [NEAP_AVRO_RECORD] = NEAP_AVRO_FAMILY_OBJECT, [NEAP_AVRO_MAP] = NEAP_AVRO_FAMILY_OBJECT};
    if (logical == NEAP_AVRO_DECIMAL || logical == NEAP_AVRO_BIG_DECIMAL)
        return NEAP_AVRO_FAMILY_DECIMAL;
    return logical == NEAP_AVRO_DURATION ? NEAP_AVRO_FAMILY_OBJECT : families[kind];
}
