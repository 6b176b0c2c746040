#include "formats.h"

#include <openssl/evp.h>

#include "neap/json_text.h"

static void append_text(neap_buffer *out, const char *text)
{
    neap_buffer_append(out, text, strlen(text));
}

/* In valid JSON a line break can only be white space. */
static bool append_json(neap_buffer *out, neap_bytes text)
{
    neap_json_cursor cursor = neap_json_cursor_of(text);
    neap_bytes extent;
    if (!neap_json_skip_value(&cursor, &extent) || neap_json_peek(&cursor) >= 0)
        return false;
    neap_buffer_append(out, extent.data, extent.size);
    if (memchr(extent.data, '\n', extent.size) || memchr(extent.data, '\r', extent.size))
        for (size_t i = out->size - extent.size; i < out->size; i++)
            if (out->data[i] == '\n' || out->data[i] == '\r')
                out->data[i] = ' ';
    return true;
}

/* Appends nothing if the bytes are not what their serde would write, or it has no JSON form. */
static bool append_readable(neap_buffer *out, neap_serde_form form, neap_bytes bytes)
{
    if (form == NEAP_FORM_TEXT)
        return neap_json_append_string(out, bytes);
    if (form == NEAP_FORM_JSON)
        return append_json(out, bytes);
    if (form != NEAP_FORM_INT64 || bytes.size != sizeof(int64_t))
        return false;
    neap_json_append_integer(out, neap_int64_read(bytes.data));
    return true;
}

/* `opening` runs up to the end of the member's name. Nil is written by leaving the member out. */
static void append_member(neap_buffer *out, const char *opening, neap_serde_form form, neap_bytes bytes)
{
    if (!bytes.data)
        return;
    append_text(out, opening);
    size_t name_end = out->size;
    append_text(out, "\":");
    if (append_readable(out, form, bytes))
        return;
    out->size = name_end;
    append_text(out, "_base64\":\"");
    unsigned char *room = (unsigned char *)neap_buffer_reserve(out, (bytes.size + 2) / 3 * 4 + 1);
    out->size += (size_t)EVP_EncodeBlock(room, (const unsigned char *)bytes.data, (int)bytes.size);
    neap_buffer_append_byte(out, '"');
}

static void append_headers(neap_buffer *out, neap_bytes headers)
{
    append_text(out, ",\"headers\":[");
    for (neap_bytes name, value; neap_pairs_next(&headers, &name, &value);) {
        append_member(out, "{\"name", NEAP_FORM_TEXT, name.data ? name : neap_bytes_of(""));
        append_member(out, ",\"value", NEAP_FORM_TEXT, value);
        append_text(out, headers.size > 0 ? "}," : "}]");
    }
}

neap_line_printer neap_line_printer_for(neap_line_format format, const neap_stream *output, const char *topic)
{
    neap_line_printer printer = {format, output->key.form, output->value.form, {0}};
    append_member(&printer.opening, "{\"stream", NEAP_FORM_TEXT, neap_bytes_of(output->id));
    if (!output->topic || strcmp(topic, output->topic) != 0)
        append_member(&printer.opening, ",\"topic", NEAP_FORM_TEXT, neap_bytes_of(topic));
    return printer;
}

static void print_value(const neap_line_printer *printer, neap_bytes value, neap_buffer *out)
{
    bool spans_lines = value.size > 0 && memchr(value.data, '\n', value.size);
    if (!spans_lines || printer->value_form != NEAP_FORM_JSON || !append_json(out, value))
        neap_buffer_append(out, value.data, value.size);
    neap_buffer_append_byte(out, '\n');
}

void neap_line_print(const neap_line_printer *printer, const neap_record *record, neap_buffer *out)
{
    if (printer->format == NEAP_FORMAT_VALUES) {
        print_value(printer, record->value, out);
        return;
    }
    neap_buffer_append(out, printer->opening.data, printer->opening.size);
    append_member(out, ",\"key", printer->key_form, record->key);
    append_member(out, ",\"value", printer->value_form, record->value);
    if (!record->timestamp_is_local) {
        append_text(out, ",\"timestamp\":");
        neap_json_append_integer(out, record->timestamp_ms);
    }
    if (record->headers.size > 0)
        append_headers(out, record->headers);
    append_text(out, "}\n");
}

void neap_line_printer_free(neap_line_printer *printer)
{
    neap_buffer_free(&printer->opening);
}
