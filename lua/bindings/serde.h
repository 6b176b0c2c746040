/* Lua values to and from the bytes of a key or a value. Every kind of serde has the same two methods, and
 * each key and value of the job's streams has an instance, which keeps what it has compiled. */
#ifndef NEAP_LUA_SERDE_H
#define NEAP_LUA_SERDE_H

#include "bindings.h"
#include "neap/framing.h"

/* The record that a key or a value is a part of. Zeroed will do for a store's entry. */
typedef struct {
    neap_bytes headers; /* Of one that was read. */
    /* The rest are for one that is sent. */
    neap_task *task;
    const char *topic; /* NULL for the stream's own. */
    int header_list;   /* Where its headers are on the stack, for a module to change; or 0. */
    unsigned lacking;  /* Set by encoding, for neap_task_send_without_ids. */
} neap_serde_record;

/* Both raise what a module raises, except that decoding reports a plain error in `error`. */
typedef struct {
    /* For a value that is not nil. The bytes are in a string on the stack, which may grow, or in a buffer
     * that the next key, or the next value, overwrites. */
    bool (*encode)(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                   neap_bytes *bytes, neap_error *error);
    /* Pushes one value if it succeeds. It has finished with the record's bytes before any script but a
     * finalizer runs. */
    bool (*decode)(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record, neap_bytes bytes,
                   neap_error *error);
} neap_serde_methods;

/* serde.c writes it, but for `compiled`. */
struct neap_lua_serde {
    neap_serde_methods methods;
    const neap_stream *stream;
    const neap_serde *spec;
    bool is_key;
    struct neap_compiled_serde *compiled; /* serde_schema.c; NULL until it is used. */
};

extern const neap_serde_methods neap_string_serde, neap_json_serde, neap_msgpack_serde, neap_integer_serde,
    neap_plain_serde, neap_module_serde, neap_schema_serde, neap_offline_serde;

/* Makes the job's instances. */
neap_lua_serde *neap_serdes_create(lua_State *L, const neap_job *job);
/* Calls the `init` of each serde's module that has one, unless it has returned before. */
void neap_serde_modules_start(lua_State *L);

static inline neap_lua_serde *neap_source_serde(const neap_bindings *bindings, int source, bool is_key)
{
    return &bindings->serdes[2 * source + is_key];
}

static inline neap_lua_serde *neap_output_serde(const neap_bindings *bindings, int output, bool is_key)
{
    return neap_source_serde(bindings, bindings->job->source_count + output, is_key);
}

/* The empty buffer for the instance's next key or value. */
static inline neap_buffer *neap_serde_scratch(lua_State *L, const neap_lua_serde *serde)
{
    neap_bindings *bindings = neap_bindings_of(L);
    neap_buffer *scratch = serde->is_key ? &bindings->encoded.key : &bindings->encoded.value;
    scratch->size = 0;
    return scratch;
}

/* The method, and then for a change event its row, or for its key the one column. */
static inline bool neap_serde_decode(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record,
                                     neap_bytes bytes, neap_error *error)
{
    if (!serde->methods.decode(L, serde, record, bytes, error))
        return false;
    if (!serde->spec->unwraps)
        return true;
    if (serde->is_key)
        neap_debezium_unwrap_key(L);
    else if (!neap_debezium_unwrap(L, error))
        return false;
    lua_replace(L, -2);
    return true;
}

/* These choose a codec's methods for files and specs; see schema_codec.h. */
enum { NEAP_CONFORM_INPUT = 1, NEAP_CONFORM_FOR_JSON = 2 };

/* For a serde with a schema: pushes the value as it comes back from the bytes of the job's own schema, so
 * with its defaults, and in its types. Without one it pushes the value itself. `index` is absolute. */
bool neap_serde_conform(lua_State *L, neap_lua_serde *serde, int index, unsigned how, neap_error *error);

#endif
