/* Two JSON Schemas and a value, with a NUL between each and the next. */
#include "codecs.h"
#include "schema_codec.h"

static neap_bytes take_part(neap_bytes *rest)
{
    neap_bytes part = {rest->data, strnlen(rest->data, rest->size)};
    *rest = neap_bytes_after(*rest, part.size + (part.size < rest->size));
    return part;
}

static neap_schema *parse(neap_bytes text)
{
    neap_schema_source source = {0};
    neap_error error;
    neap_schema_source_add(&source, "s.json", text, NULL, 0);
    return neap_schema_parse(&neap_json_schema_format, &source, &error);
}

/* What has been written can be read with the same schema. */
static void check_value(const neap_schema_type *writer, const neap_schema_type *reader, neap_bytes text)
{
    const neap_schema_codec *codec = &neap_json_schema_codec;
    lua_State *L = luaL_newstate();
    neap_codecs *codecs = neap_codecs_open(L);
    neap_error error;
    neap_buffer out = {0};
    void *unchecked = codec->push_decoder(codecs, L, writer, writer, &error);
    void *decoder = codec->push_decoder(codecs, L, writer, reader, &error);
    void *encoder = codec->push_encoder(codecs, L, reader, &error);
    if (encoder && codec->decode(unchecked, L, text, &error) && codec->encode(encoder, L, -1, &out, &error))
        require(codec->decode(decoder, L, neap_buffer_bytes(&out), &error));
    neap_buffer_free(&out);
    lua_close(L);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const neap_schema_format *format = &neap_json_schema_format;
    neap_bytes rest = {(const char *)data, size};
    neap_schema *reader = parse(take_part(&rest)), *writer = parse(take_part(&rest));
    neap_error error;
    if (reader && writer) {
        const neap_schema_type *own = format->find_type(reader, NULL, &error);
        const neap_schema_type *other = format->find_type(writer, NULL, &error);
        require(format->is_equivalent(reader, reader));
        require(format->is_equivalent(reader, writer) == format->is_equivalent(writer, reader));
        format->can_read(own, other, &error);
        check_value(other, own, rest);
    }
    neap_schema_destroy(reader);
    neap_schema_destroy(writer);
    return 0;
}
