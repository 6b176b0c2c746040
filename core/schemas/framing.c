#include "neap/framing.h"

#include <inttypes.h>
#include <stdio.h>

neap_schema_id neap_schema_id_of_number(uint32_t number)
{
    return (neap_schema_id){
        {0, (char)(number >> 24), (char)(number >> 16), (char)(number >> 8), (char)number}};
}

neap_schema_id_text neap_schema_id_show(const neap_schema_id *id)
{
    neap_schema_id_text shown;
    uint64_t high = (uint64_t)neap_int64_read(id->bytes + 1), low = (uint64_t)neap_int64_read(id->bytes + 9);
    if (neap_schema_id_is_guid(id))
        (void)snprintf(shown.text, sizeof shown.text, "%08x-%04x-%04x-%04x-%012" PRIx64,
                       (unsigned)(high >> 32), (uint16_t)(high >> 16), (uint16_t)high, (unsigned)(low >> 48),
                       low << 16 >> 16);
    else
        (void)snprintf(shown.text, sizeof shown.text, "%" PRIu64, high >> 32);
    return shown;
}

neap_bytes neap_framing_header(neap_bytes headers, bool is_key)
{
    neap_bytes wanted = neap_bytes_of(is_key ? NEAP_KEY_SCHEMA_HEADER : NEAP_VALUE_SCHEMA_HEADER);
    neap_bytes name, value, last = NEAP_NIL;
    while (neap_pairs_next(&headers, &name, &value))
        if (neap_bytes_equal(name, wanted))
            last = value;
    return last;
}

__attribute__((cold)) static bool refuse(neap_bytes bytes, neap_error *error)
{
    unsigned magic = bytes.size ? (unsigned char)*bytes.data : 0;
    if (magic <= 1)
        return neap_fail(error, "it has %zu bytes, too few for a schema's id", bytes.size);
    return neap_fail(error, "its first byte is 0x%02x, not the magic byte 0 before a schema's id; %s", magic,
                     magic == '{' || magic == '[' || magic == '"'
                         ? "it looks like plain JSON"
                         : "for records that were written without a registry, give registry = false");
}

static inline bool take_id(neap_bytes *bytes, neap_schema_id *id, neap_error *error)
{
    *id = (neap_schema_id){0};
    size_t size = bytes->size > 0 && *bytes->data == 1 ? NEAP_GUID_PREFIX_SIZE : NEAP_ID_PREFIX_SIZE;
    if (bytes->size < size || (unsigned char)*bytes->data > 1)
        return error && refuse(*bytes, error);
    if (size == NEAP_ID_PREFIX_SIZE)
        memcpy(id->bytes, bytes->data, NEAP_ID_PREFIX_SIZE);
    else
        memcpy(id->bytes, bytes->data, NEAP_GUID_PREFIX_SIZE);
    *bytes = neap_bytes_after(*bytes, size);
    return true;
}

bool neap_framing_read(neap_bytes payload, neap_bytes headers, bool is_key, neap_frame *frame,
                       neap_error *error)
{
    frame->body = payload;
    frame->in_header = headers.size > 0 ? neap_framing_header(headers, is_key) : NEAP_NIL;
    if (!frame->in_header.data)
        return take_id(&frame->body, &frame->id, error);
    return take_id(&frame->in_header, &frame->id, NULL) ||
           (error && neap_fail(error, "its header %s does not hold a schema's id",
                               is_key ? NEAP_KEY_SCHEMA_HEADER : NEAP_VALUE_SCHEMA_HEADER));
}
