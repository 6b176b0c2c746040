/* A JSON Schema and the files that it refers to, and the framing that every format shares. */
#include <stdlib.h>

#include "neap/framing.h"
#include "neap/record.h"
#include "neap/schema.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input is files with zero bytes between them. A path's last character picks one. */
static bool read_file(const neap_job_files *files, const char *path, neap_bytes *text, neap_error *error)
{
    (void)error;
    neap_bytes rest = *(const neap_bytes *)files->owner;
    const char *end = memchr(rest.data, 0, rest.size);
    for (int skipped = *path ? path[strlen(path) - 1] & 3 : 0; skipped > 0 && end; skipped--) {
        rest = neap_bytes_after(rest, (size_t)(end - rest.data) + 1);
        end = memchr(rest.data, 0, rest.size);
    }
    *text = (neap_bytes){rest.data, end ? (size_t)(end - rest.data) : rest.size};
    return true;
}

static void check_framing(neap_bytes input, bool in_header)
{
    neap_buffer headers = {0};
    if (in_header)
        neap_pairs_append(&headers, neap_bytes_of(NEAP_VALUE_SCHEMA_HEADER), input);
    neap_frame frame;
    neap_error error;
    if (neap_framing_read(input, neap_buffer_bytes(&headers), false, &frame, &error) &&
        neap_schema_id_prefix(&frame.id).size + (in_header ? frame.in_header : frame.body).size != input.size)
        abort();
    neap_buffer_free(&headers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    neap_bytes input = {size > 0 ? (const char *)data : "", size};
    check_framing(input, false);
    check_framing(input, true);

    const neap_schema_format *format = &neap_json_schema_format;
    neap_error error;
    neap_schema *schema = neap_schema_load(format, &(neap_job_files){read_file, &input}, "0", &error);
    if (schema && !(format->is_equivalent(schema, schema) && format->find_type(schema, NULL, &error)))
        abort();
    neap_schema_destroy(schema);
    return 0;
}
