/* A pair of schemas as an encoder and a decoder of bare bytes, with no job around them. */
#include "rig.h"
#include "schema_codec.h"

#define CODEC "neap.codec"

typedef struct {
    const neap_schema_codec *methods;
    neap_schema *schemas[2]; /* The writer's, and the reader's if it has its own. */
    const neap_schema_type *writer, *reader;
    void *encoder, *decoder;
    neap_buffer encoded;
} codec;

enum { FORMAT = 1, FILES, WRITER, WRITER_TYPE, READER, READER_TYPE };

static bool read_file(const neap_job_files *files, const char *path, neap_bytes *text, neap_error *error)
{
    (void)error;
    lua_State *L = files->owner;
    *text = lua_getfield(L, FILES, path) == LUA_TSTRING ? neap_to_bytes(L, -1) : NEAP_NIL;
    lua_pop(L, 1);
    return true;
}

static const neap_schema_type *load(lua_State *L, const neap_schema_format *format, int path,
                                    neap_schema **schema, neap_error *error)
{
    const char *name = lua_tostring(L, path + 1);
    *schema = neap_schema_load(format, &(neap_job_files){read_file, L}, luaL_checkstring(L, path), error);
    return *schema ? format->find_type(*schema, name, error) : NULL;
}

static int answer(lua_State *L, bool succeeded, const neap_error *error)
{
    return succeeded ? 1 : luaL_error(L, "%s", error->message);
}

static int codec_encode(lua_State *L)
{
    codec *self = luaL_checkudata(L, 1, CODEC);
    neap_error error;
    lua_settop(L, 2);
    self->encoded.size = 0;
    bool encoded = self->methods->encode(self->encoder, L, 2, &self->encoded, &error);
    neap_push_bytes(L, neap_buffer_bytes(&self->encoded));
    return answer(L, encoded, &error);
}

static int codec_decode(lua_State *L)
{
    codec *self = luaL_checkudata(L, 1, CODEC);
    neap_error error;
    luaL_checktype(L, 2, LUA_TSTRING);
    return answer(L, self->methods->decode(self->decoder, L, neap_to_bytes(L, 2), &error), &error);
}

/* Nil, or why the reader cannot read all that the writer can write. */
static int codec_incompatibility(lua_State *L)
{
    const codec *self = luaL_checkudata(L, 1, CODEC);
    neap_error error;
    lua_pushstring(L, self->methods->format->can_read(self->reader, self->writer, &error) ? NULL
                                                                                          : error.message);
    return 1;
}

static int codec_is_equivalent(lua_State *L)
{
    const codec *self = luaL_checkudata(L, 1, CODEC);
    lua_pushboolean(L, self->methods->format->is_equivalent(self->reader->schema, self->writer->schema));
    return 1;
}

/* What the log would leave out of the last error, other than its path. */
static int codec_private_data(lua_State *L)
{
    size_t public_size;
    const char *quote = neap_codecs_last_quote(neap_codecs_open(L), &public_size);
    lua_pushstring(L, quote + public_size);
    return 1;
}

static int codec_free(lua_State *L)
{
    codec *self = lua_touserdata(L, 1);
    neap_schema_destroy(self->schemas[0]);
    neap_schema_destroy(self->schemas[1]);
    neap_buffer_free(&self->encoded);
    return 0;
}

static codec *push_codec(lua_State *L, const neap_schema_format *format)
{
    static const luaL_Reg methods[] = {{"encode", codec_encode},
                                       {"decode", codec_decode},
                                       {"incompatibility", codec_incompatibility},
                                       {"is_equivalent", codec_is_equivalent},
                                       {"private_data", codec_private_data},
                                       {NULL, NULL}};
    codec *self = lua_newuserdatauv(L, sizeof *self, 2);
    *self = (codec){.methods = neap_schema_codec_of(format)};
    if (luaL_newmetatable(L, CODEC)) {
        luaL_newlib(L, methods);
        lua_setfield(L, -2, "__index");
        lua_pushcfunction(L, codec_free);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    return self;
}

int neap_codec_new(lua_State *L)
{
    const neap_schema_format *format = neap_schema_format_named(luaL_checkstring(L, FORMAT));
    luaL_argcheck(L, format, FORMAT, "unknown format");
    luaL_checktype(L, FILES, LUA_TTABLE);
    lua_settop(L, READER_TYPE);
    codec *self = push_codec(L, format);
    neap_codecs *codecs = neap_codecs_open(L);
    neap_error error;
    self->reader = self->writer = load(L, format, WRITER, &self->schemas[0], &error);
    if (self->writer && !lua_isnil(L, READER))
        self->reader = load(L, format, READER, &self->schemas[1], &error);
    bool compiled =
        self->reader && (self->encoder = self->methods->push_encoder(codecs, L, self->writer, &error)) &&
        (self->decoder = self->methods->push_decoder(codecs, L, self->writer, self->reader, &error));
    if (compiled) {
        lua_setiuservalue(L, -3, 1);
        lua_setiuservalue(L, -2, 2);
    }
    return answer(L, compiled, &error);
}
