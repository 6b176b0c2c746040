/* The files that a registry's clients have built in, and the messages that stand for something simpler. */
#include "internal.h"

#define PROTO3 "syntax = 'proto3';"
#define GOOGLE(name, body)                                                                                   \
    {                                                                                                        \
        "google/type/" name ".proto", PROTO3 "package google.type;" body                                     \
    }
#define IMPORT(name) "import 'google/protobuf/" name ".proto';"

/* Those under google/protobuf/ come with libprotobuf. */
static const struct {
    const char *name, *text;
} files[] = {
    {"confluent/meta.proto",
     PROTO3 "package confluent;"
            "message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3;"
            "  repeated Rule rules = 4; }"
            "message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }"},
    {"confluent/type/decimal.proto", PROTO3
     "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"},
    {"confluent/types/decimal.proto", PROTO3 "import public 'confluent/type/decimal.proto';"},
    {"confluent/type/variant.proto",
     PROTO3 "package confluent.type; message Variant { bytes metadata = 1; bytes value = 2; }"},
    GOOGLE("calendar_period", "enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2;"
                              "  FORTNIGHT = 3; MONTH = 4; QUARTER = 5; HALF = 6; YEAR = 7; }"),
    GOOGLE("color", IMPORT("wrappers") "message Color { float red = 1; float green = 2; float blue = 3;"
                                       "  google.protobuf.FloatValue alpha = 4; }"),
    GOOGLE("date", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    GOOGLE("datetime",
           IMPORT("duration") "message DateTime { int32 year = 1; int32 month = 2; int32 day = 3;"
                              "  int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;"
                              "  oneof time_offset { google.protobuf.Duration utc_offset = 8;"
                              "    TimeZone time_zone = 9; } }"
                              "message TimeZone { string id = 1; string version = 2; }"),
    GOOGLE("dayofweek",
           "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3;"
           "  THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }"),
    GOOGLE("decimal", "message Decimal { string value = 1; }"),
    GOOGLE("expr", "message Expr { string expression = 1; string title = 2; string description = 3;"
                   "  string location = 4; }"),
    GOOGLE("fraction", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    GOOGLE("interval", IMPORT("timestamp") "message Interval { google.protobuf.Timestamp start_time = 1;"
                                           "  google.protobuf.Timestamp end_time = 2; }"),
    GOOGLE("latlng", "message LatLng { double latitude = 1; double longitude = 2; }"),
    GOOGLE("localized_text", "message LocalizedText { string text = 1; string language_code = 2; }"),
    GOOGLE("money", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    GOOGLE("month", "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4;"
                    "  MAY = 5; JUNE = 6; JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11;"
                    "  DECEMBER = 12; }"),
    GOOGLE("phone_number",
           "message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; }"
           "  oneof kind { string e164_number = 1; ShortCode short_code = 2; }"
           "  string extension = 3; }"),
    GOOGLE("postal_address",
           "message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3;"
           "  string postal_code = 4; string sorting_code = 5; string administrative_area = 6;"
           "  string locality = 7; string sublocality = 8; repeated string address_lines = 9;"
           "  repeated string recipients = 10; string organization = 11; }"),
    GOOGLE("quaternion", "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"),
    GOOGLE("timeofday",
           "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"),
};

const char *neap_protobuf_built_in_text(const char *name)
{
    for (size_t i = 0; i < NEAP_COUNT(files); i++)
        if (strcmp(files[i].name, name) == 0)
            return files[i].text;
    return NULL;
}

#define KNOWN "google.protobuf."
#define WRAPPER(name, type)                                                                                  \
    {                                                                                                        \
        KNOWN name "Value", NEAP_PROTOBUF_WRAPPER, "1 " type ";"                                             \
    }

static const struct {
    const char *name;
    neap_protobuf_meaning meaning;
    const char *shape;
} well_known[] = {
    {KNOWN "Timestamp", NEAP_PROTOBUF_TIMESTAMP, "1 int64;2 int32;"},
    {KNOWN "Duration", NEAP_PROTOBUF_DURATION, "1 int64;2 int32;"},
    WRAPPER("Double", "double"),
    WRAPPER("Float", "float"),
    WRAPPER("Int64", "int64"),
    WRAPPER("UInt64", "uint64"),
    WRAPPER("Int32", "int32"),
    WRAPPER("UInt32", "uint32"),
    WRAPPER("Bool", "bool"),
    WRAPPER("String", "string"),
    WRAPPER("Bytes", "bytes"),
    WRAPPER("List", "repeated " KNOWN "Value"),
    {KNOWN "Struct", NEAP_PROTOBUF_WRAPPER, "1 map " KNOWN "Struct.FieldsEntry;"},
    {KNOWN "Value", NEAP_PROTOBUF_VALUE,
     "1 oneof " KNOWN "NullValue;2 oneof double;3 oneof string;4 oneof bool;5 oneof " KNOWN
     "Struct;6 oneof " KNOWN "ListValue;"},
    {"confluent.type.Decimal", NEAP_PROTOBUF_CONFLUENT_DECIMAL, "1 bytes;2 uint32;3 int32;"},
    {"google.type.Decimal", NEAP_PROTOBUF_GOOGLE_DECIMAL, "1 string;"},
};

static bool has_shape(const neap_protobuf_message *message, const char *expected)
{
    static const char *const labels[] = {"", "optional ", "required ", "repeated ", "map "};
    neap_buffer shape = {0};
    for (size_t i = 0; i < message->field_count; i++) {
        const neap_protobuf_field *field = &message->fields[i];
        neap_buffer_printf(&shape, "%u %s%s;", field->number,
                           field->oneof == 1 ? "oneof " : labels[field->label],
                           neap_protobuf_type_name(field));
    }
    bool same = neap_bytes_equal(neap_buffer_bytes(&shape), neap_bytes_of(expected));
    neap_buffer_free(&shape);
    return same;
}

/* A name alone does not say whether it is an enum's or a message's. */
static bool has_value_kinds(const neap_protobuf_field *fields)
{
    return fields[0].enumeration && fields[4].message && fields[5].message;
}

neap_protobuf_meaning neap_protobuf_meaning_of(const neap_protobuf_message *message)
{
    for (size_t i = 0; i < NEAP_COUNT(well_known); i++)
        if (strcmp(well_known[i].name, message->type.name) == 0 && has_shape(message, well_known[i].shape) &&
            (well_known[i].meaning != NEAP_PROTOBUF_VALUE || has_value_kinds(message->fields)))
            return well_known[i].meaning;
    return NEAP_PROTOBUF_ORDINARY;
}
