#include "defaults.h"

#include <math.h>
#include <stdlib.h>

#include "neap/json_text.h"
#include "neap/wire.h"

typedef struct {
    const json_t *definitions;
    neap_buffer *out;
    size_t effort;
} writer;

static bool write_value(writer *self, const neap_avro_type *type, json_t *value, int depth);

static void write_long(writer *self, int64_t number)
{
    neap_varint_append(self->out, neap_zigzag(number));
}

static void write_string(writer *self, neap_bytes text)
{
    self->effort += text.size;
    write_long(self, (int64_t)text.size);
    neap_buffer_append(self->out, text.data, text.size);
}

/* Each character up to U+00FF stands for a byte. */
static bool write_bytes(writer *self, const neap_avro_type *type, neap_bytes text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    size_t size = 0;
    self->effort += text.size;
    for (size_t i = 0; i < text.size; i++) {
        if (bytes[i] > 0xC3)
            return false;
        size += bytes[i] < 0xC0;
    }
    if (type->kind == NEAP_AVRO_BYTES)
        write_long(self, (int64_t)size);
    for (size_t i = 0; i < text.size; i++)
        if (bytes[i] < 0xC0)
            neap_buffer_append_byte(
                self->out, (char)(bytes[i] < 0x80 ? bytes[i] : bytes[i - 1] << 6 | (bytes[i] & 0x3F)));
    return type->kind == NEAP_AVRO_BYTES || size == type->count;
}

/* Java writes those that JSON lacks as strings. */
static bool write_real(writer *self, const neap_avro_type *type, const json_t *value)
{
    const char *word = json_is_string(value) ? json_string_value(value) : "";
    double number = json_number_value(value);
    if (strcmp(word, "NaN") == 0)
        number = NAN;
    else if (strcmp(word + (*word == '-'), "Infinity") == 0)
        number = *word == '-' ? -INFINITY : INFINITY;
    else if (!json_is_number(value))
        return false;
    if (type->kind == NEAP_AVRO_DOUBLE)
        neap_fixed64_append(self->out, (neap_double_bits){number}.bits);
    else
        neap_fixed32_append(self->out, (neap_float_bits){(float)number}.bits);
    return type->kind == NEAP_AVRO_DOUBLE || !isfinite(number) || isfinite((float)number);
}

static bool write_symbol(writer *self, const neap_avro_type *type, neap_bytes text)
{
    for (size_t i = 0; i < type->count; i++, self->effort++) {
        if (neap_bytes_equal(neap_bytes_of(type->symbols[i]), text)) {
            write_long(self, (int64_t)i);
            return true;
        }
    }
    return false;
}

static bool write_record(writer *self, const neap_avro_type *type, const json_t *value, int depth)
{
    const json_t *fields = json_object_get(json_array_get(self->definitions, type->number), "fields");
    for (size_t i = 0; i < type->count; i++) {
        json_t *member = json_object_get(value, type->fields[i].name);
        if (!member)
            member = json_object_get(json_array_get(fields, i), "default");
        if (!member || !write_value(self, type->fields[i].type, member, depth))
            return false;
    }
    return true;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* An array or a map, as the encoder would write it. */
static bool write_items(writer *self, const neap_avro_type *type, json_t *value, int depth)
{
    size_t key_count = json_object_size(value), count = key_count + json_array_size(value), at = 0;
    const char **keys = (const char **)neap_alloc(key_count, sizeof *keys);
    for (void *entry = json_object_iter(value); entry; entry = json_object_iter_next(value, entry))
        keys[at++] = json_object_iter_key(entry);
    qsort((void *)keys, key_count, sizeof *keys, compare_keys);
    self->effort += key_count;
    if (count > 0)
        write_long(self, (int64_t)count);
    bool written = true;
    for (size_t i = 0; written && i < count; i++) {
        if (key_count)
            write_string(self, neap_bytes_of(keys[i]));
        written = write_value(self, type->items,
                              key_count ? json_object_get(value, keys[i]) : json_array_get(value, i), depth);
    }
    write_long(self, 0);
    free((void *)keys);
    return written;
}

static bool write_union(writer *self, const neap_avro_type *type, json_t *value, int depth)
{
    size_t start = self->out->size;
    for (size_t i = 0; i < type->count && self->effort <= AVRO_DEFAULTS_LIMIT; i++) {
        self->out->size = start;
        write_long(self, (int64_t)i);
        if (write_value(self, type->branches[i], value, depth))
            return true;
    }
    return false;
}

static bool write_value(writer *self, const neap_avro_type *type, json_t *value, int depth)
{
    if (++self->effort > AVRO_DEFAULTS_LIMIT || depth > NEAP_JSON_DEPTH_LIMIT)
        return false;
    neap_bytes text = {json_string_value(value), json_string_length(value)};
    json_int_t integer = json_integer_value(value);
    switch (type->kind) {
    case NEAP_AVRO_NULL:
        return json_is_null(value);
    case NEAP_AVRO_BOOLEAN:
        neap_buffer_append_byte(self->out, json_is_true(value));
        return json_is_boolean(value);
    case NEAP_AVRO_INT:
    case NEAP_AVRO_LONG:
        write_long(self, integer);
        return json_is_integer(value) &&
               (type->kind == NEAP_AVRO_LONG || (integer >= INT32_MIN && integer <= INT32_MAX));
    case NEAP_AVRO_FLOAT:
    case NEAP_AVRO_DOUBLE:
        return write_real(self, type, value);
    case NEAP_AVRO_BYTES:
    case NEAP_AVRO_FIXED:
        return text.data && write_bytes(self, type, text);
    case NEAP_AVRO_STRING:
        write_string(self, text);
        return text.data;
    case NEAP_AVRO_ENUM:
        return text.data && write_symbol(self, type, text);
    case NEAP_AVRO_RECORD:
        return json_is_object(value) && write_record(self, type, value, depth + 1);
    case NEAP_AVRO_ARRAY:
        return json_is_array(value) && write_items(self, type, value, depth + 1);
    case NEAP_AVRO_MAP:
        return json_is_object(value) && write_items(self, type, value, depth + 1);
    default:
        return write_union(self, type, value, depth);
    }
}

avro_default_verdict neap_avro_default_encode(const json_t *definitions, const neap_avro_type *type,
                                              json_t *value, size_t *effort, neap_buffer *out)
{
    writer self = {definitions, out, *effort};
    bool written = write_value(&self, type, value, 0);
    *effort = self.effort;
    if (self.effort > AVRO_DEFAULTS_LIMIT)
        return AVRO_DEFAULTS_TOO_LARGE;
    return written ? AVRO_DEFAULT_VALID : AVRO_DEFAULT_INVALID;
}
