/* The Protobuf codec. The input is read as a record of each seed. Its first byte says which seed wrote it. */
#include "protobuf.h"

#define SEEDS NEAP_COUNT(seeds)

static lua_State *L;
static neap_schema *schemas[SEEDS];
static void *encoders[SEEDS], *decoders[SEEDS][SEEDS];

static void compile(void)
{
    const neap_schema_type *types[SEEDS];
    neap_error error;
    L = luaL_newstate();
    for (size_t i = 0; i < SEEDS; i++) {
        require((schemas[i] = parse_proto(neap_bytes_of(seeds[i]), &error)));
        types[i] = neap_protobuf_format.find_type(schemas[i], NULL, &error);
        encoders[i] = neap_protobuf_codec.push_encoder(neap_codecs_open(L), L, types[i], &error);
    }
    for (size_t reader = 0; reader < SEEDS; reader++)
        for (size_t writer = 0; writer < SEEDS; writer++)
            require((decoders[reader][writer] = neap_protobuf_codec.push_decoder(
                         neap_codecs_open(L), L, types[writer], types[reader], &error)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!L)
        compile();
    for (size_t i = 0; size > 0 && i < SEEDS; i++)
        check_record(L, decoders[i][data[0] % SEEDS], encoders[i], decoders[i][i],
                     (neap_bytes){(const char *)data + 1, size - 1});
    lua_gc(L, LUA_GCCOLLECT); /* Or libFuzzer would look for a leak after every input. */
    return 0;
}
