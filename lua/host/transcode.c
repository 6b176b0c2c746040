/* Decodes a key or a value for the core, which knows no format. */
#include "lua_host.h"
#include "serde.h"

typedef struct {
    const neap_record *record;
    bool is_key;
    neap_serde_form form;
    neap_buffer *out;
} transcoding;

static int transcode(lua_State *L)
{
    const transcoding *work = lua_touserdata(L, 1);
    const neap_record *record = work->record;
    neap_lua_bind(L);
    const neap_bindings *bindings = neap_bindings_of(L);
    neap_lua_serde *serde = neap_source_serde(bindings, record->source, work->is_key);
    neap_error error;
    /* A person is shown the whole of a change event. */
    if (!(work->form == NEAP_FORM_TEXT ? serde->methods.decode : neap_serde_decode)(
            L, serde, &(neap_serde_record){.headers = record->headers},
            work->is_key ? record->key : record->value, &error))
        neap_decode_failure_raise(L, serde, error.message);
    const int value = lua_gettop(L);
    if (work->form == NEAP_FORM_MSGPACK) {
        if (!lua_isnil(L, value) && !neap_msgpack_encode_key(bindings->codecs, L, value, work->out, &error))
            neap_decode_failure_raise(L, serde, error.message);
    } else if (!neap_json_encode(bindings->codecs, L, value, work->out, &error)) {
        lua_getglobal(L, "require"); /* It has bytes, or the like. */
        lua_pushliteral(L, "neap.inspect");
        lua_call(L, 1, 1);
        lua_pushvalue(L, value);
        lua_call(L, 1, 1);
        neap_bytes text = neap_to_bytes(L, -1);
        neap_buffer_append(work->out, text.data, text.size);
    }
    return 0;
}

bool neap_lua_transcode(neap_host *base, const neap_record *record, bool is_key, neap_serde_form form,
                        neap_buffer *out, neap_error *error)
{
    neap_lua_host *host = (neap_lua_host *)base;
    if (neap_lua_run(host, transcode, &(transcoding){record, is_key, form, out}, error))
        return true;
    neap_lua_mark_path(&host->bindings, error);
    return false;
}
