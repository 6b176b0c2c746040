/* What both Protobuf targets share. */
#ifndef NEAP_FUZZ_PROTOBUF_H
#define NEAP_FUZZ_PROTOBUF_H

#include "codecs.h"
#include "schema_codec.h"

#define KNOWN "google.protobuf."
#define IMPORTS                                                                                              \
    "import 'google/protobuf/struct.proto'; import 'google/protobuf/timestamp.proto';"                       \
    "import 'google/protobuf/duration.proto'; import 'google/protobuf/wrappers.proto';"                      \
    "import 'google/type/decimal.proto'; import 'confluent/type/decimal.proto';"

/* Versions of one message. The numbers are small, so that a tag is one byte. */
static const char *const seeds[] = {
    "syntax = 'proto3'; message M { int32 a = 1; string b = 2; repeated M c = 3; map<sint32, M> d = 4;"
    "  repeated sfixed32 e = 5; oneof o { uint64 f = 6; M g = 7; E h = 8; } optional double i = 9;"
    "  repeated float j = 10; map<string, bytes> k = 11; repeated sint64 l = 12 [packed = false];"
    "  map<fixed64, bool> m = 13; enum E { A = 0; B = -1; } }",
    "syntax = 'proto2'; message M { optional uint32 a = 1 [default = 1]; optional M c = 3;"
    "  repeated group G = 5 { required bool a = 1; optional group H = 2 { optional M m = 1; } }"
    "  oneof o { int64 f = 6; E h = 8; } repeated E l = 12 [packed = true]; map<bool, E> m = 13;"
    "  enum E { option allow_alias = true; A = 0; B = 2; C = 2; } reserved 20 to 30; extensions 40 to 50; }",
    "syntax = 'proto3';" IMPORTS "message M { " KNOWN "Timestamp a = 1; repeated " KNOWN "Duration b = 2;"
    "  map<string, " KNOWN "Timestamp> c = 3;" KNOWN "Value d = 4; " KNOWN "Struct e = 5;"
    "  oneof o { " KNOWN "Value f = 6; M g = 7; } repeated " KNOWN "UInt64Value h = 8;"
    "  google.type.Decimal i = 9; confluent.type.Decimal j = 10; }",
};

/* As if from a registry. */
static inline neap_schema *parse_proto(neap_bytes text, neap_error *error)
{
    neap_schema_source source = {0};
    neap_schema_source_add(&source, "a.proto", text, NULL, 0);
    return neap_schema_parse(&neap_protobuf_format, &source, error);
}

/* If `bytes` decode, then the value encodes; and those bytes decode to the same value. */
static inline void check_record(lua_State *L, void *decoder, void *encoder, void *own_decoder,
                                neap_bytes bytes)
{
    static neap_buffer encoded[3], plain[3];
    int top = lua_gettop(L);
    neap_error error;
    if (!neap_protobuf_codec.decode(decoder, L, bytes, &error)) {
        require(lua_gettop(L) == top);
        return;
    }
    for (int i = 0; i < 3; i++) {
        encoded[i].size = plain[i].size = 0;
        require(neap_protobuf_codec.encode(encoder, L, -1, &encoded[i], &error));
        require(neap_msgpack_encode(neap_codecs_open(L), L, -1, &plain[i], &error));
        require(neap_protobuf_codec.decode(own_decoder, L, neap_buffer_bytes(&encoded[i]), &error));
    }
    require(neap_bytes_equal(neap_buffer_bytes(&plain[0]), neap_buffer_bytes(&plain[1])));
    require(encoded[0].size == encoded[1].size); /* The fields that it kept may change places once. */
    require(neap_bytes_equal(neap_buffer_bytes(&encoded[1]), neap_buffer_bytes(&encoded[2])));
    require(lua_gettop(L) == top + 4);
    lua_settop(L, top);
}

#endif
