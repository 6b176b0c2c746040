#include "framed.h"

#include <stdlib.h>
#include <string.h>

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2 }; /* Protobuf's wire types. */

framing framing_from_environment(void)
{
    const char *format = getenv("BENCH_FORMAT"), *id = getenv("BENCH_SCHEMA_ID");
    if (!format || !id || strcmp(format, "json") == 0)
        return (framing){FORMAT_JSON, 0};
    return (framing){strcmp(format, "avro") == 0 ? FORMAT_AVRO : FORMAT_PROTOBUF, strtoul(id, NULL, 10)};
}

static bool is_avro(const framed_record *record)
{
    return record->framing.format == FORMAT_AVRO;
}

static void put(framed_record *record, const void *bytes, size_t size)
{
    memcpy(record->bytes + record->size, bytes, size);
    record->size += size;
}

static void put_number(framed_record *record, uint64_t number)
{
    for (number <<= is_avro(record); number >= 0x80; number >>= 7)
        record->bytes[record->size++] = number | 0x80;
    record->bytes[record->size++] = number;
}

/* False if the field is left out, as Protobuf does with a zero. */
static bool open_field(framed_record *record, int wire_type, bool is_zero)
{
    record->field++;
    if (!is_avro(record) && !is_zero)
        put_number(record, record->field << 3 | wire_type);
    return is_avro(record) || !is_zero;
}

static void add_integer(framed_record *record, int64_t number)
{
    if (open_field(record, VARINT, number == 0))
        put_number(record, number);
}

static void add_boolean(framed_record *record, bool truth)
{
    if (open_field(record, VARINT, !truth))
        record->bytes[record->size++] = truth;
}

static void add_double(framed_record *record, double number)
{
    if (open_field(record, FIXED64, number == 0))
        put(record, &number, sizeof number);
}

static void add_text(framed_record *record, const char *text)
{
    open_field(record, DELIMITED, false);
    put_number(record, strlen(text));
    put(record, text, strlen(text));
}

static void add_two_texts(framed_record *record, const char *first, const char *second)
{
    if (is_avro(record))
        put_number(record, 2);
    add_text(record, first);
    record->field--;
    add_text(record, second);
    if (is_avro(record))
        put_number(record, 0);
}

/* Protobuf's prefix ends with a zero, for the file's first message. */
static framed_record start(framing how, int64_t id)
{
    uint32_t schema = how.schema_id;
    framed_record record = {.framing = how,
                            .size = how.format == FORMAT_AVRO ? 5 : 6,
                            .bytes = {0, schema >> 24, schema >> 16, schema >> 8, schema}};
    add_integer(&record, id);
    return record;
}

framed_record framed_view(framing how, const event *view)
{
    framed_record record = start(how, view->id);
    add_integer(&record, view->time_ms);
    add_text(&record, event_user(view->user).text);
    add_text(&record, event_page(view).text);
    add_text(&record, view->country);
    add_integer(&record, view->bytes);
    add_boolean(&record, view->bot);
    add_double(&record, view->thousandths / 1000.0);
    add_two_texts(&record, "web", view->source);
    add_text(&record, EVENT_AGENT);
    return record;
}

framed_record framed_projection(framing how, const event *view)
{
    framed_record record = start(how, view->id);
    add_text(&record, event_user(view->user).text);
    add_text(&record, event_page(view).text);
    add_integer(&record, view->bytes);
    return record;
}

framed_record framed_count(framing how, const event *view, int64_t count)
{
    framed_record record = start(how, view->id);
    add_text(&record, event_user(view->user).text);
    add_integer(&record, count);
    return record;
}

int64_t framed_id(framing how, const unsigned char *bytes, size_t size)
{
    size_t at = how.format == FORMAT_AVRO ? 5 : 7;
    if (how.format == FORMAT_PROTOBUF && (size < at || bytes[at - 1] != (1 << 3 | VARINT)))
        return 0;
    int64_t id = 0;
    for (int shift = 0; at < size && shift < 42; shift += 7) {
        id |= (int64_t)(bytes[at] & 0x7F) << shift;
        if (bytes[at++] < 0x80)
            break;
    }
    return id >> (how.format == FORMAT_AVRO);
}
