/* A store, or the read-only copy of a table that is read from a topic. */
#include "kept_key.h"
#include "table_options.h"

typedef struct {
    neap_handle handle;
    neap_store *store; /* NULL for a table. */
    int table;
    const char *name;
    neap_lua_serde *key, *value;
    size_t key_limit;
} store_handle;

enum { INTEGER_KEY_SIZE = 8 };

static const neap_handle_type store_type;

static store_handle *check_store(lua_State *L)
{
    store_handle *self = neap_handle_check(L, &store_type);
    neap_handle_refuse_in_finalizer(L, &self->handle);
    return self;
}

#define refuse(L, self, ...) raise_for(L, self, lua_pushfstring(L, __VA_ARGS__))

static int raise_for(lua_State *L, const store_handle *self, const char *problem)
{
    return luaL_error(L, "%s '%s': %s", self->store ? "store" : "table", self->name, problem);
}

static store_handle *check_writable(lua_State *L)
{
    store_handle *self = neap_handle_check(L, &store_type);
    if (!self->store)
        refuse(L, self, "it is read-only, since its rows come from its topic");
    neap_handle_acting_task(L, &self->handle);
    return self;
}

/* See neap/table.h for how a key with a schema is stored. */
static bool encode_key(lua_State *L, neap_lua_serde *serde, int index, neap_bytes *key, neap_error *error)
{
    if (!serde->spec->schema)
        return serde->methods.encode(L, serde, &(neap_serde_record){0}, index, key, error);
    if (serde->spec->unwraps && !lua_istable(L, index))
        return neap_msgpack_serde.encode(L, serde, NULL, index, key, error);
    if (!neap_serde_conform(L, serde, index, 0, error))
        return false;
    if (serde->spec->unwraps)
        neap_debezium_unwrap_key(L);
    return neap_msgpack_serde.encode(L, serde, NULL, lua_gettop(L), key, error);
}

/* The key's bytes are in `digits`, on the stack or in the serdes' buffer for keys. */
static neap_bytes to_key(lua_State *L, const store_handle *self, int index, char digits[INTEGER_KEY_SIZE])
{
    int type = lua_type(L, index);
    neap_bytes key = NEAP_NIL;
    int64_t number;
    neap_error error;
    if (self->key->spec->form == NEAP_FORM_TEXT) {
        if (type != LUA_TSTRING)
            refuse(L, self, "a key must be a string, but got %s", lua_typename(L, type));
        key = neap_to_bytes(L, index);
    } else if (self->key->spec->form == NEAP_FORM_INT64) {
        if (!neap_to_integer(L, index, &number))
            refuse(L, self, "a key must be an integer, but got %s",
                   type == LUA_TNUMBER ? "a float" : lua_typename(L, type));
        neap_key_from_integer(digits, number);
        key = (neap_bytes){digits, INTEGER_KEY_SIZE};
    } else if (type <= LUA_TNIL) {
        refuse(L, self, "a key cannot be nil");
    } else if (!encode_key(L, self->key, index, &key, &error)) {
        refuse(L, self, "cannot encode the key as %s: %s", self->key->spec->name, error.message);
    }
    return key;
}

static neap_bytes check_key(lua_State *L, const store_handle *self, char digits[INTEGER_KEY_SIZE])
{
    neap_bytes key = to_key(L, self, 2, digits);
    if (key.size > self->key_limit)
        refuse(L, self, "the key is too long: it has %I bytes, and the limit is %I", (lua_Integer)key.size,
               (lua_Integer)self->key_limit);
    return key;
}

static void push_decoded(lua_State *L, const store_handle *self, neap_lua_serde *serde, neap_bytes headers,
                         neap_bytes bytes)
{
    const neap_serde_record record = {.headers = headers};
    neap_error error;
    if (!(serde->is_key && serde->spec->schema ? neap_msgpack_serde.decode(L, serde, &record, bytes, &error)
                                               : neap_serde_decode(L, serde, &record, bytes, &error)))
        refuse(L, self, "cannot decode a %s as %s: %s", serde->is_key ? "key" : "value", serde->spec->name,
               error.message);
}

/* Takes them off a stored value. */
static neap_bytes take_headers(const store_handle *self, neap_bytes *value)
{
    neap_bytes pair = *value, headers = NEAP_NIL;
    if (!self->store && neap_stream_rows_have_headers(self->value->stream))
        neap_pairs_next(&pair, &headers, value);
    return headers;
}

static void check_miss(lua_State *L, const store_handle *self)
{
    neap_task *task = self->handle.owner->task;
    const neap_record *record;
    neap_error error;
    for (size_t at = 0; (record = neap_table_next_misplaced(task, self->table, &at, &error));)
        if (neap_key_is_of(L, record, 2))
            refuse(L, self, "%s", error.message);
}

static int store_get(lua_State *L)
{
    const store_handle *self = check_store(L);
    char digits[INTEGER_KEY_SIZE];
    neap_bytes value;
    neap_error error;
    int64_t as_of = neap_table_options_as_of(L, 3, !self->store);
    neap_bytes key = check_key(L, self, digits);
    bool succeeded = self->store
                         ? neap_store_get(self->store, key, &value, &error)
                         : neap_table_get(self->handle.owner->task, self->table, key, as_of, &value, &error);
    if (!self->store && !(succeeded && value.data))
        check_miss(L, self);
    if (!succeeded)
        return refuse(L, self, "%s", error.message);
    neap_bytes headers = take_headers(self, &value);
    if (value.data)
        push_decoded(L, self, self->value, headers, value);
    else
        lua_pushnil(L);
    return 1;
}

static int store_put(lua_State *L)
{
    const store_handle *self = check_writable(L);
    char digits[INTEGER_KEY_SIZE];
    neap_bytes key = check_key(L, self, digits), value;
    if (lua_isnoneornil(L, 3))
        return refuse(L, self, "cannot put nil; use delete to remove a key");
    neap_error error;
    if (!self->value->methods.encode(L, self->value, &(neap_serde_record){0}, 3, &value, &error))
        return refuse(L, self, "cannot encode the value as %s: %s", self->value->spec->name, error.message);
    if (!neap_store_put(self->store, key, value, &error))
        return refuse(L, self, "%s", error.message);
    return 0;
}

static int store_delete(lua_State *L)
{
    const store_handle *self = check_writable(L);
    char digits[INTEGER_KEY_SIZE];
    neap_error error;
    if (!neap_store_delete(self->store, check_key(L, self, digits), &error))
        return refuse(L, self, "%s", error.message);
    return 0;
}

/* An iterator holds its last key and seeks again, so it has nothing to release. Keys here are stored bytes.
 */
#define ITERATOR_STORE lua_upvalueindex(1)
#define ITERATOR_POSITION lua_upvalueindex(2) /* Nil once it has finished. */
#define ITERATOR_END lua_upvalueindex(3)      /* Nil for none. */
#define ITERATOR_AS_OF lua_upvalueindex(4)
#define ITERATOR_HAS_BEGUN lua_upvalueindex(5)

static int iterator_next(lua_State *L)
{
    lua_settop(L, 0);
    lua_pushvalue(L, ITERATOR_STORE);
    const store_handle *self = check_store(L);
    neap_bytes position = neap_to_bytes(L, ITERATOR_POSITION), end = neap_to_bytes(L, ITERATOR_END);
    neap_bytes key = NEAP_NIL, value = NEAP_NIL;
    bool after = lua_toboolean(L, ITERATOR_HAS_BEGUN);
    neap_error error;
    if (position.data &&
        !(self->store ? neap_store_seek(self->store, position, after, &key, &value, &error)
                      : neap_table_seek(self->handle.owner->task, self->table, position, after, end,
                                        lua_tointeger(L, ITERATOR_AS_OF), &key, &value, &error)))
        return refuse(L, self, "%s", error.message);
    bool found = key.data && (!end.data || neap_bytes_compare(key, end) < 0);
    neap_push_bytes(L, found ? key : NEAP_NIL);
    lua_copy(L, 2, ITERATOR_POSITION);
    if (!found)
        return 1;
    lua_pushboolean(L, true);
    lua_replace(L, ITERATOR_HAS_BEGUN);

    /* A module's serde may use a store, so the key and the headers are kept on the stack. */
    neap_push_bytes(L, take_headers(self, &value));
    lua_replace(L, 1);
    neap_bytes headers = neap_to_bytes(L, 1);
    push_decoded(L, self, self->value, headers, value);
    if (self->key->spec->form == NEAP_FORM_TEXT)
        return 2;
    key = neap_to_bytes(L, 2);
    if (self->key->spec->form == NEAP_FORM_INT64 && key.size == INTEGER_KEY_SIZE)
        lua_pushinteger(L, neap_key_to_integer(key.data));
    else
        push_decoded(L, self, self->key, headers, key);
    lua_replace(L, 2);
    return 2;
}

/* Takes the store, the start and the end, which are all that is on the stack. */
static int make_iterator(lua_State *L, int64_t as_of)
{
    lua_pushinteger(L, as_of);
    lua_pushboolean(L, false);
    lua_pushcclosure(L, iterator_next, 5);
    return 1;
}

/* Replaces the argument with its stored bytes, or with `otherwise` if it is nil. */
static void convert_bound(lua_State *L, const store_handle *self, int index, neap_bytes otherwise)
{
    char digits[INTEGER_KEY_SIZE];
    neap_bytes key = lua_isnil(L, index) ? otherwise : to_key(L, self, index, digits);
    if (key.size > 0 && !self->store)
        key = neap_table_stored_key(self->handle.owner->task, self->table, key);
    neap_push_bytes(L, key);
    lua_replace(L, index);
    lua_settop(L, 3);
}

/* `arguments` counts the store and the bounds, which the options follow. */
static int iterate(lua_State *L, int arguments)
{
    const store_handle *self = check_store(L);
    int64_t as_of = neap_table_options_as_of(L, arguments + 1, !self->store);
    lua_settop(L, arguments);
    lua_settop(L, 3);
    if (self->key->spec->schema && !(lua_isnil(L, 2) && lua_isnil(L, 3)))
        return refuse(L, self, "keys with a schema have no order, so there is no range of them; use all");
    convert_bound(L, self, 2, neap_bytes_of(""));
    convert_bound(L, self, 3, NEAP_NIL);
    return make_iterator(L, as_of);
}

static int store_range(lua_State *L)
{
    return iterate(L, 3);
}

static int store_all(lua_State *L)
{
    return iterate(L, 1);
}

/* The least key after all those that start with `prefix`; nil if there is none. */
static void push_end_of_prefix(lua_State *L, neap_bytes prefix)
{
    while (prefix.size > 0 && prefix.data[prefix.size - 1] == '\xff')
        prefix.size--;
    if (prefix.size == 0) {
        lua_pushnil(L);
        return;
    }
    luaL_Buffer buffer;
    char *end = memcpy(luaL_buffinitsize(L, &buffer, prefix.size), prefix.data, prefix.size);
    end[prefix.size - 1] = (char)((unsigned char)end[prefix.size - 1] + 1);
    luaL_pushresultsize(&buffer, prefix.size);
}

static int store_prefix(lua_State *L)
{
    const store_handle *self = check_store(L);
    if (self->key->spec->form != NEAP_FORM_TEXT)
        return refuse(L, self, "prefix needs string keys; use %s", self->key->spec->schema ? "all" : "range");
    neap_bytes prefix = neap_check_bytes(L, 2);
    int64_t as_of = neap_table_options_as_of(L, 3, !self->store);
    lua_settop(L, 2);
    push_end_of_prefix(L, prefix);
    return make_iterator(L, as_of);
}

static const neap_handle_type store_type = {
    .name = "store",
    .methods = (const luaL_Reg[]){{"get", store_get},
                                  {"put", store_put},
                                  {"delete", store_delete},
                                  {"range", store_range},
                                  {"prefix", store_prefix},
                                  {"all", store_all},
                                  {NULL, NULL}},
};

void neap_store_push(lua_State *L, neap_lua_task *task, int store)
{
    const neap_job *job = neap_bindings_of(L)->job;
    const neap_store_spec *spec = &job->stores[store];
    store_handle *self = neap_handle_push(L, &store_type, sizeof *self, task);
    self->store = neap_task_store(task->task, store);
    self->name = spec->name;
    self->key = neap_source_serde(neap_bindings_of(L), spec->source, true);
    self->value = neap_source_serde(neap_bindings_of(L), spec->source, false);
    self->key_limit = spec->reserved ? NEAP_RESERVED_KEY_LIMIT : NEAP_KEY_LIMIT;
}

void neap_topic_table_push(lua_State *L, neap_lua_task *task, int table)
{
    const neap_job *job = neap_bindings_of(L)->job;
    store_handle *self = neap_handle_push(L, &store_type, sizeof *self, task);
    self->table = table;
    self->name = job->tables[table].id;
    self->key = neap_source_serde(neap_bindings_of(L), job->tables[table].source, true);
    self->value = neap_source_serde(neap_bindings_of(L), job->tables[table].source, false);
    self->key_limit = NEAP_KEY_LIMIT;
}
