/* The serdes of neap.avro and its kin on the wire: a schema's id, and then the bytes of its codec. */
#include <assert.h>

#include "schema_codec.h"
#include "serde.h"

/* A userdata in the registry. */
typedef struct neap_compiled_serde {
    const neap_schema_codec *codec;
    /* A reference to a table. By a writer's type it has its decoder, or why it has none; and by a topic that
     * a send has named, its neap_writer_schema. */
    int kept;

    /* As of the last record that was read. */
    neap_schema_id id;
    const neap_schema *schema;
    const neap_schema_type *writer;
    void *decoder;

    void *encoder;
    neap_writer_schema own; /* For the output's own topic; its type is NULL until the first send. */
} compiled_serde;

__attribute__((cold)) static compiled_serde *create(lua_State *L, neap_lua_serde *serde)
{
    compiled_serde *self = lua_newuserdatauv(L, sizeof *self, 0);
    *self = (compiled_serde){.codec = neap_schema_codec_of(serde->spec->schema->format)};
    luaL_ref(L, LUA_REGISTRYINDEX);
    lua_newtable(L);
    self->kept = luaL_ref(L, LUA_REGISTRYINDEX);
    return serde->compiled = self;
}

static compiled_serde *compiled_of(lua_State *L, neap_lua_serde *serde)
{
    return serde->compiled ? serde->compiled : create(L, serde);
}

/* Pushes the decoder, or why the job cannot read this type. */
static void push_new_decoder(lua_State *L, const neap_lua_serde *serde, const neap_schema_type *writer)
{
    const neap_serde_schema *declared = serde->spec->schema;
    neap_error error;
    if (!declared->type && declared->message && strcmp(writer->name, declared->message) != 0)
        lua_pushfstring(L, "it is a %s, not a %s", writer->name, declared->message);
    else if (!serde->compiled->codec->push_decoder(neap_bindings_of(L)->codecs, L, writer,
                                                   declared->type ? declared->type : writer, &error))
        lua_pushfstring(L, "%s cannot read what it was written with: %s",
                        declared->path ? declared->path : "Neap", error.message);
}

__attribute__((noinline)) static bool choose_decoder(lua_State *L, const neap_lua_serde *serde,
                                                     const neap_schema_type *writer, neap_error *error)
{
    compiled_serde *self = serde->compiled;
    neap_lua_push_reference(L, self->kept);
    if (lua_rawgetp(L, -1, writer) == LUA_TNIL) {
        lua_pop(L, 1);
        push_new_decoder(L, serde, writer);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, -3, writer);
    }
    self->decoder = lua_touserdata(L, -1);
    self->writer = self->decoder ? writer : NULL;
    if (!self->decoder)
        neap_error_set(error, "%s", lua_tostring(L, -1));
    lua_pop(L, 2);
    return self->decoder;
}

static bool decode_body(lua_State *L, neap_lua_serde *serde, const neap_schema_type *writer, neap_bytes body,
                        bool is_for_json, neap_error *error)
{
    const compiled_serde *self = serde->compiled;
    const neap_serde_schema *declared = serde->spec->schema;
    if ((writer != self->writer && !choose_decoder(L, serde, writer, error)) ||
        !(is_for_json ? self->codec->decode_for_json : self->codec->decode)(self->decoder, L, body, error))
        return false;
    const char *name = (declared->type ? declared->type : writer)->name;
    if (neap_subject_follows_record(declared) && name)
        neap_annotate_type(neap_bindings_of(L)->codecs, L, name);
    return true;
}

__attribute__((noinline)) static bool choose_schema(lua_State *L, compiled_serde *self,
                                                    const neap_schema_id *id, neap_error *error)
{
    const neap_schema *schema = neap_container_schema(neap_bindings_of(L)->container, id, error);
    if (!schema)
        return false;
    if (schema->format != self->codec->format)
        return neap_fail(error, "its schema, with the id %s, is for neap.%s", neap_schema_id_show(id).text,
                         schema->format->name);
    self->id = *id;
    self->schema = schema;
    return true;
}

/* Takes what names the type off the frame. */
static const neap_schema_type *find_writer(lua_State *L, compiled_serde *self, neap_frame *frame,
                                           neap_error *error)
{
    bool is_same = self->schema && memcmp(&frame->id, &self->id, sizeof self->id) == 0;
    if (!is_same && !choose_schema(L, self, &frame->id, error))
        return NULL;
    const neap_schema_format *format = self->codec->format;
    if (format->take_type)
        return format->take_type(self->schema, frame->in_header.data ? &frame->in_header : &frame->body,
                                 error);
    return self->writer && self->writer->schema == self->schema
               ? self->writer
               : format->find_type(self->schema, NULL, error);
}

static bool decode(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record, neap_bytes bytes,
                   neap_error *error)
{
    compiled_serde *self = compiled_of(L, serde);
    const neap_serde_schema *declared = serde->spec->schema;
    if (!declared->uses_registry) {
        assert(declared->type);
        return decode_body(L, serde, declared->type, bytes, false, error);
    }
    neap_frame frame;
    if (!neap_framing_read(bytes, record->headers, serde->is_key, &frame, error))
        return false;
    const neap_schema_type *writer = find_writer(L, self, &frame, error);
    if (!writer)
        return false;
    return decode_body(L, serde, writer, frame.body, false, error) ||
           neap_fail(error, "%s (schema id %s)", error->message, neap_schema_id_show(&frame.id).text);
}

/* An instance encodes only one type. */
static bool append_body(lua_State *L, compiled_serde *self, const neap_schema_type *type, int index,
                        bool is_input, neap_buffer *out, neap_error *error)
{
    if (!self->encoder) {
        index = lua_absindex(L, index);
        void *encoder = self->codec->push_encoder(neap_bindings_of(L)->codecs, L, type, error);
        if (!encoder)
            return false;
        luaL_ref(L, LUA_REGISTRYINDEX);
        self->encoder = encoder;
    }
    return (is_input ? self->codec->encode_input : self->codec->encode)(self->encoder, L, index, out, error);
}

static bool recall_id(lua_State *L, const compiled_serde *self, const char *topic, neap_writer_schema *writer)
{
    neap_lua_push_reference(L, self->kept);
    bool is_known = lua_getfield(L, -1, topic) != LUA_TNIL;
    if (is_known)
        *writer = *(const neap_writer_schema *)lua_touserdata(L, -1);
    lua_pop(L, 2);
    return is_known;
}

static void remember_id(lua_State *L, compiled_serde *self, const char *topic,
                        const neap_writer_schema *writer)
{
    if (!topic) {
        self->own = *writer;
        return;
    }
    neap_lua_push_reference(L, self->kept);
    *(neap_writer_schema *)lua_newuserdatauv(L, sizeof *writer, 0) = *writer;
    lua_setfield(L, -2, topic);
    lua_pop(L, 1);
}

__attribute__((noinline)) static bool find_id(lua_State *L, const neap_lua_serde *serde,
                                              neap_serde_record *record, neap_writer_schema *writer,
                                              neap_error *error)
{
    if (record->topic && recall_id(L, serde->compiled, record->topic, writer))
        return true;
    int output = (int)(serde->stream - neap_bindings_of(L)->job->outputs);
    neap_lookup found =
        neap_task_writer_schema(record->task, output, serde->is_key, record->topic, writer, error);
    if (found == NEAP_UNAVAILABLE)
        record->lacking |= serde->is_key ? NEAP_KEY_LACKS_ID : NEAP_VALUE_LACKS_ID;
    if (found == NEAP_FOUND)
        remember_id(L, serde->compiled, record->topic, writer);
    return found != NEAP_NOT_FOUND;
}

static bool encode(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                   neap_bytes *bytes, neap_error *error)
{
    compiled_serde *self = compiled_of(L, serde);
    neap_buffer *out = neap_serde_scratch(L, serde);
    neap_writer_schema writer = self->own;
    if (!serde->spec->schema->uses_registry) {
        writer.type = serde->spec->schema->type;
    } else {
        if ((record->topic || !writer.type) && !find_id(L, serde, record, &writer, error))
            return false;
        neap_buffer_append(out, writer.id.bytes, NEAP_ID_PREFIX_SIZE);
        neap_buffer_append(out, writer.type->indexes.data, writer.type->indexes.size);
    }
    bool encoded = append_body(L, self, writer.type, index, false, out, error);
    *bytes = neap_buffer_bytes(out);
    return encoded;
}

const neap_serde_methods neap_schema_serde = {encode, decode};

bool neap_serde_conform(lua_State *L, neap_lua_serde *serde, int index, unsigned how, neap_error *error)
{
    const neap_schema_type *type = serde->spec->schema->type;
    if (!type) {
        lua_pushvalue(L, index);
        return true;
    }
    compiled_serde *self = compiled_of(L, serde);
    neap_buffer *out = neap_serde_scratch(L, serde);
    if (!append_body(L, self, type, index, how & NEAP_CONFORM_INPUT, out, error))
        return false;
    lua_pushlstring(L, out->data, out->size); /* A finalizer may use the buffer while this is decoded. */
    int encoded = lua_gettop(L);
    bool decoded = decode_body(L, serde, type, neap_to_bytes(L, encoded), how & NEAP_CONFORM_FOR_JSON, error);
    lua_remove(L, encoded);
    return decoded;
}
