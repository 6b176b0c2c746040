#include "formats.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "neap/json_text.h"
#include "neap/text.h"

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define OFFSET_LIMIT ((int64_t)1 << 53) /* A task's offsets are added up. */

typedef struct {
    neap_line_parser *parser;
    neap_bytes line;
    neap_json_cursor cursor;
    neap_record *record;
    neap_error *error;
    neap_bytes header_name, header_value;
    bool has_no_time;
    unsigned seen; /* A bit for each field so far. */
} parse;

typedef enum {
    FIELD_KEY = 1 << 0,
    FIELD_VALUE = 1 << 1,
    FIELD_TIMESTAMP = 1 << 2,
    FIELD_HEADERS = 1 << 3,
} field_bit;

static bool refuse_syntax(parse *state)
{
    const neap_json_cursor *cursor = &state->cursor;
    size_t column = (size_t)(cursor->at - state->line.data) + 1;
    if (cursor->at < cursor->end && neap_utf8_width(cursor->at, (size_t)(cursor->end - cursor->at)) == 0)
        return neap_fail(state->error,
                         "byte %zu (0x%02x) is not UTF-8; if the file is in Latin-1, convert it with "
                         "`iconv -f latin1 -t UTF-8`",
                         column, (unsigned char)*cursor->at);
    return neap_fail(state->error, "invalid JSON at byte %zu: %s", column, cursor->problem);
}

static bool expect(parse *state, char byte, const char *problem)
{
    if (neap_json_take(&state->cursor, byte))
        return true;
    (void)neap_json_refuse(&state->cursor, problem);
    return refuse_syntax(state);
}

static bool read_text(parse *state, neap_bytes *text)
{
    return neap_json_skip_value(&state->cursor, text) || refuse_syntax(state);
}

/* kcat escapes only what ASCII needs, and prints every other byte as it is, UTF-8 or not. */
static bool read_kcat_string(neap_json_cursor *cursor, neap_buffer *out)
{
    if (!neap_json_take(cursor, '"'))
        return neap_json_refuse(cursor, "expected a string");
    for (;;) {
        const char *stop = neap_json_plain_end(cursor->at, cursor->end);
        neap_buffer_append(out, cursor->at, (size_t)(stop - cursor->at));
        cursor->at = stop;
        if (stop == cursor->end)
            return neap_json_refuse(cursor, "expected '\"'");
        if (*stop == '"')
            return neap_json_take(cursor, '"');
        if (*stop != '\\')
            neap_buffer_append_byte(out, *cursor->at++);
        else if (!neap_json_read_escape(cursor, out))
            return false;
    }
}

static bool read_string(parse *state, neap_buffer *storage, neap_bytes *bytes)
{
    storage->size = 0;
    bool read = state->parser->format == NEAP_FORMAT_KCAT ? read_kcat_string(&state->cursor, storage)
                                                          : neap_json_read_string(&state->cursor, storage);
    *bytes = neap_buffer_bytes(storage);
    return read || refuse_syntax(state);
}

static bool is(neap_bytes text, const char *word)
{
    return neap_bytes_equal(text, neap_bytes_of(word));
}

/* A string is its bytes, null is nil, and anything else is its own text. */
static bool read_bytes(parse *state, neap_buffer *storage, neap_bytes *bytes)
{
    if (neap_json_peek(&state->cursor) == '"')
        return read_string(state, storage, bytes);
    if (!read_text(state, bytes))
        return false;
    if (is(*bytes, "null"))
        *bytes = NEAP_NIL;
    return true;
}

/* Padding is optional, but OpenSSL needs it, so it is added to `text`. OpenSSL alone would let outer white
 * space and an inner '=' pass. */
static bool decode_base64(neap_buffer *out, neap_buffer *text)
{
    size_t size = text->size;
    neap_buffer_printf(text, "===");
    size_t digits = strspn(text->data, BASE64_DIGITS), padding = size - digits;
    if (padding > 2 || strspn(text->data + digits, "=") < padding || digits % 4 == 1)
        return false;
    unsigned char *room = (unsigned char *)neap_buffer_reserve(out, digits + 3);
    out->size += digits * 3 / 4;
    return EVP_DecodeBlock(room, (const unsigned char *)text->data, (int)(digits + 3) / 4 * 4) >= 0;
}

static bool read_base64(parse *state, const char *what, neap_buffer *storage, neap_bytes *bytes)
{
    bool quoted = neap_json_peek(&state->cursor) == '"';
    if (!read_bytes(state, &state->parser->field, bytes))
        return false;
    if (!bytes->data)
        return true;
    storage->size = 0;
    if (!quoted || !decode_base64(storage, &state->parser->field))
        return neap_fail(state->error, "\"%s_base64\" is not a string in base64", what);
    *bytes = neap_buffer_bytes(storage);
    return true;
}

static bool pack_integer(neap_buffer *storage, neap_bytes *text)
{
    int64_t number;
    if (!neap_text_to_integer(*text, &number))
        return false;
    storage->size = 0;
    neap_int64_write(neap_buffer_reserve(storage, sizeof number), number);
    *text = (neap_bytes){storage->data, sizeof number};
    return true;
}

/* Turns a key or a value in its JSON form into the bytes that its serde would write. */
static bool read_by_serde(parse *state, const char *what, neap_serde_form form, neap_buffer *storage,
                          neap_bytes *bytes)
{
    if (state->parser->format == NEAP_FORMAT_KCAT) /* It prints those very bytes. */
        return read_bytes(state, storage, bytes);
    if (form == NEAP_FORM_JSON)
        return read_text(state, bytes);
    if (!read_bytes(state, storage, bytes))
        return false;
    if (bytes->data && form == NEAP_FORM_INT64 && !pack_integer(storage, bytes))
        return neap_fail(state->error, "\"%s\" must be a 64-bit integer, since its serde is integer", what);
    if (bytes->data && form == NEAP_FORM_MSGPACK)
        return neap_fail(state->error,
                         "the serde of \"%s\" is msgpack, so give its bytes as \"%s_base64\"; or read the "
                         "file as JSON with --set streams.<id>.%s=json",
                         what, what, what);
    return true;
}

static bool read_object(parse *state, bool (*read_member)(parse *state, neap_bytes name))
{
    if (!expect(state, '{', "expected '{'"))
        return false;
    if (neap_json_take(&state->cursor, '}'))
        return true;
    do {
        neap_bytes name;
        if (!read_string(state, &state->parser->field, &name) || !expect(state, ':', "expected ':'") ||
            !read_member(state, name))
            return false;
    } while (neap_json_take(&state->cursor, ','));
    return expect(state, '}', "expected ',' or '}'");
}

static bool refuse_field(parse *state, neap_bytes name, const char *advice)
{
    neap_buffer shown = {0};
    neap_text_preview(&shown, name);
    neap_error_set(state->error, "unknown field %s; %s", shown.data, advice);
    neap_buffer_free(&shown);
    return false;
}

static bool read_header_member(parse *state, neap_bytes name)
{
    neap_line_parser *parser = state->parser;
    if (is(name, "name"))
        return read_bytes(state, &parser->header_name, &state->header_name);
    if (is(name, "name_base64"))
        return read_base64(state, "name", &parser->header_name, &state->header_name);
    if (is(name, "value"))
        return read_bytes(state, &parser->header_value, &state->header_value);
    if (is(name, "value_base64"))
        return read_base64(state, "value", &parser->header_value, &state->header_value);
    return refuse_field(state, name, "a header has \"name\", and \"value\" or \"value_base64\"");
}

static bool read_header_value(parse *state, neap_bytes name)
{
    neap_bytes value;
    if (!read_bytes(state, &state->parser->header_value, &value))
        return false;
    neap_pairs_append(&state->parser->headers, name, value);
    return true;
}

/* One {"name", "value"} object, or a name and a value in turn, as kcat lists them. */
static bool read_listed_header(parse *state)
{
    state->header_name = state->header_value = NEAP_NIL;
    if (neap_json_peek(&state->cursor) == '"')
        return read_string(state, &state->parser->header_name, &state->header_name) &&
               expect(state, ',', "expected the header's value") &&
               read_header_value(state, state->header_name);
    if (!read_object(state, read_header_member))
        return false;
    if (!state->header_name.data)
        return neap_fail(state->error, "a header has no \"name\"");
    neap_pairs_append(&state->parser->headers, state->header_name, state->header_value);
    return true;
}

static bool read_headers(parse *state)
{
    if (neap_json_peek(&state->cursor) == '{')
        return read_object(state, read_header_value);
    if (!neap_json_take(&state->cursor, '[')) {
        neap_bytes text;
        return read_text(state, &text) &&
               (is(text, "null") ||
                neap_fail(state->error, "\"headers\" must be a list of {\"name\": ..., \"value\": ...}"));
    }
    if (neap_json_take(&state->cursor, ']'))
        return true;
    do {
        if (!read_listed_header(state))
            return false;
    } while (neap_json_take(&state->cursor, ','));
    return expect(state, ']', "expected ',' or ']'");
}

static bool read_timestamp(parse *state)
{
    neap_bytes text;
    if (!read_text(state, &text))
        return false;
    /* kcat prints -1 for a record that has none. */
    if (is(text, "null") || (state->parser->format == NEAP_FORMAT_KCAT && is(text, "-1")))
        return true;
    state->record->timestamp_is_local = false;
    return (neap_text_to_integer(text, &state->record->timestamp_ms) &&
            state->record->timestamp_ms != INT64_MIN) ||
           neap_fail(state->error, "the timestamp must be a whole number of milliseconds since 1970");
}

/* Null is -1. */
static bool read_place(parse *state, const char *what, int64_t limit, int64_t *number)
{
    neap_bytes text;
    if (!read_text(state, &text))
        return false;
    if (neap_text_to_integer(text, number) && *number >= 0 && *number < limit)
        return true;
    *number = -1;
    return is(text, "null") ||
           neap_fail(state->error, "\"%s\" must be a whole number from 0 to %" PRId64, what, limit - 1);
}

static bool read_kcat_member(parse *state, neap_bytes name)
{
    if (is(name, "offset"))
        return read_place(state, "offset", OFFSET_LIMIT, &state->parser->offset);
    if (is(name, "partition")) {
        int64_t partition = -1;
        bool read = read_place(state, "partition", NEAP_KCAT_PARTITION_LIMIT, &partition);
        state->parser->partition = (int32_t)partition;
        return read;
    }
    bool is_time_type = is(name, "tstype");
    neap_bytes text;
    if (!read_text(state, &text))
        return false;
    state->has_no_time = state->has_no_time || (is_time_type && is(text, "\"unknown\""));
    return true;
}

static bool claim(parse *state, field_bit field, const char *what)
{
    if (state->seen & field)
        return neap_fail(state->error, "the record gives its %s twice", what);
    state->seen |= field;
    return true;
}

static bool read_record_member(parse *state, neap_bytes name)
{
    neap_line_parser *parser = state->parser;
    neap_record *record = state->record;
    bool kcat = parser->format == NEAP_FORMAT_KCAT;
    if (is(name, "key"))
        return claim(state, FIELD_KEY, "key") &&
               read_by_serde(state, "key", parser->key_form, &parser->key, &record->key);
    if (is(name, kcat ? "payload" : "value"))
        return claim(state, FIELD_VALUE, kcat ? "payload" : "value") &&
               read_by_serde(state, "value", parser->value_form, &parser->value, &record->value);
    if (is(name, kcat ? "ts" : "timestamp"))
        return claim(state, FIELD_TIMESTAMP, "timestamp") && read_timestamp(state);
    if (is(name, "headers"))
        return claim(state, FIELD_HEADERS, "headers") && read_headers(state);

    if (kcat)
        return read_kcat_member(state, name);

    neap_bytes ignored;
    if (is(name, "stream") || is(name, "topic") || is(name, "partition") || is(name, "offset"))
        return read_text(state, &ignored);
    if (is(name, "key_base64"))
        return claim(state, FIELD_KEY, "key") && read_base64(state, "key", &parser->key, &record->key);
    if (is(name, "value_base64"))
        return claim(state, FIELD_VALUE, "value") &&
               read_base64(state, "value", &parser->value, &record->value);
    if (is(name, "tstype") || is(name, "payload"))
        return refuse_field(state, name, "for what kcat prints, use --input-format kcat");
    return refuse_field(state, name,
                        "a record has \"key\", \"value\", \"timestamp\" and \"headers\". An input of bare "
                        "values needs --input-format values");
}

void neap_line_parser_init(neap_line_parser *parser, neap_line_format format, const neap_stream *input)
{
    *parser =
        (neap_line_parser){.format = format, .key_form = input->key.form, .value_form = input->value.form};
}

bool neap_line_parse(neap_line_parser *parser, neap_bytes line, neap_record *record, neap_error *error)
{
    record->key = record->value = record->headers = NEAP_NIL;
    record->timestamp_is_local = true;
    if (parser->format == NEAP_FORMAT_VALUES) {
        record->value = line;
        /* Eight digits would otherwise pass for the eight bytes of some other number. */
        if (parser->value_form == NEAP_FORM_INT64)
            (void)pack_integer(&parser->value, &record->value);
        return true;
    }

    parse state = {.parser = parser,
                   .line = line,
                   .cursor = neap_json_cursor_of(line),
                   .record = record,
                   .error = error};
    bool kcat = parser->format == NEAP_FORMAT_KCAT;
    parser->headers.size = 0;
    parser->offset = parser->partition = -1;
    if (neap_json_peek(&state.cursor) != '{')
        return neap_fail(error, "expected a JSON object, %s",
                         kcat ? "as `kcat -C -J` prints" : "such as {\"key\": \"a\", \"value\": 1}");
    if (!read_object(&state, read_record_member))
        return false;
    if (neap_json_peek(&state.cursor) >= 0) {
        (void)neap_json_refuse(&state.cursor, "more follows the record; give one to a line");
        return refuse_syntax(&state);
    }
    if (kcat && !(state.seen & FIELD_VALUE))
        return neap_fail(error,
                         "it has no \"payload\", so `kcat -C -J` did not print it; check --input-format");
    if (parser->headers.size > 0)
        record->headers = neap_buffer_bytes(&parser->headers);
    record->timestamp_is_local = record->timestamp_is_local || state.has_no_time;
    neap_record_restore_time(record);
    return true;
}

static inline bool take_text(neap_json_cursor *cursor, const char *text)
{
    size_t size = strlen(text);
    if (neap_json_peek(cursor) < 0 || (size_t)(cursor->end - cursor->at) < size ||
        memcmp(cursor->at, text, size) != 0)
        return false;
    cursor->at += size;
    return true;
}

/* With the comma after it. */
static bool take_number(neap_json_cursor *cursor, int64_t limit, int64_t *number)
{
    int first = neap_json_peek(cursor);
    for (*number = 0;
         cursor->at < cursor->end && *cursor->at >= '0' && *cursor->at <= '9' && *number < limit;)
        *number = *number * 10 + (*cursor->at++ - '0');
    return first != ',' && *number < limit && neap_json_take(cursor, ',');
}

bool neap_line_find_place(neap_line_parser *parser, neap_bytes line, neap_error *error)
{
    /* This is how kcat starts every line. */
    neap_json_cursor cursor = neap_json_cursor_of(line);
    int64_t partition;
    if (take_text(&cursor, "{\"topic\":") && neap_json_read_string(&cursor, NULL) &&
        neap_json_take(&cursor, ',') && take_text(&cursor, "\"partition\":") &&
        take_number(&cursor, NEAP_KCAT_PARTITION_LIMIT, &partition) && take_text(&cursor, "\"offset\":") &&
        take_number(&cursor, OFFSET_LIMIT, &parser->offset)) {
        parser->partition = (int32_t)partition;
        return true;
    }
    neap_record record;
    return neap_line_parse(parser, line, &record, error) || parser->partition >= 0;
}

void neap_line_parser_free(neap_line_parser *parser)
{
    neap_buffer *buffers[] = {&parser->key,         &parser->value,        &parser->headers,
                              &parser->header_name, &parser->header_value, &parser->field};
    for (size_t i = 0; i < NEAP_COUNT(buffers); i++)
        neap_buffer_free(buffers[i]);
}
