/* What the JSON and MessagePack codecs share: a state's sentinels, its cache of keys, and error paths. */
#ifndef NEAP_CODECS_SHARED_H
#define NEAP_CODECS_SHARED_H

#include "codecs/codecs.h"
#include "neap/json_text.h"

#define NEAP_KEY_SLOT_BITS 9

/* A recent key of up to 16 bytes, whose Lua string is in the table of keys under the slot's number. */
typedef struct {
    uint64_t head, tail;
    uint32_t size;
    uint32_t members; /* How many the last JSON object that began with this key had. */
} neap_key_slot;

struct neap_codecs {
    int null_ref, array_ref, big_ref, keys_ref; /* In the registry; `array` and `big` are metatables. */
    const void *null, *array_metatable, *big_metatable;
    neap_buffer scratch; /* Never in use while Lua code can run. */
    neap_buffer members; /* Of all the tables that are being encoded. */
    neap_buffer encoded; /* For neap.json.encode. */
    char path[240];      /* To the last fault; built from the inside out. */
    const void *ancestors[NEAP_JSON_DEPTH_LIMIT];
    neap_key_slot keys[1 << NEAP_KEY_SLOT_BITS];
};

static inline void neap_codecs_push_null(const neap_codecs *codecs, lua_State *L)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->null_ref);
}

/* Marks the table on top of the stack as an array. */
static inline void neap_codecs_mark_array(const neap_codecs *codecs, lua_State *L)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->array_ref);
    lua_setmetatable(L, -2);
}

bool neap_codecs_has_metatable(lua_State *L, int index, const void *metatable);

/* A big number is a userdata that holds the text of a JSON number. */
void neap_codecs_push_big(const neap_codecs *codecs, lua_State *L, neap_bytes digits);

/* Frees a buffer that one large value has grown, and empties any other. */
static inline void neap_codecs_recycle(neap_buffer *buffer)
{
    buffer->size = 0;
    if (buffer->capacity > 4 * NEAP_MIB)
        neap_buffer_free(buffer);
}

/* Pushes a string that is likely to come again, which spares Lua's hashing. `keys` is the stack index of the
 * table under `keys_ref`. Returns the key's slot, or one that all other lengths share. */
static inline neap_key_slot *neap_codecs_push_key(neap_codecs *codecs, lua_State *L, int keys, neap_bytes key)
{
    uint64_t head = 0, tail = 0;
    if (key.size == 0 || key.size > 16) {
        lua_pushlstring(L, key.data, key.size);
        return &codecs->keys[0];
    }
    /* Two loads that may overlap cover every byte. */
    if (key.size >= 8) {
        memcpy(&head, key.data, 8);
        memcpy(&tail, key.data + key.size - 8, 8);
    } else if (key.size >= 4) {
        memcpy(&head, key.data, 4);
        memcpy(&tail, key.data + key.size - 4, 4);
    } else {
        const unsigned char *bytes = (const unsigned char *)key.data;
        head = (uint64_t)bytes[0] << 16 | (uint64_t)bytes[key.size / 2] << 8 | bytes[key.size - 1];
    }

    uint64_t hash = (head * 31 + tail + key.size) * UINT64_C(0x9E3779B97F4A7C15);
    int number = (int)(hash >> (64 - NEAP_KEY_SLOT_BITS));
    neap_key_slot *slot = &codecs->keys[number];
    if (slot->head == head && slot->tail == tail && slot->size == key.size) {
        lua_rawgeti(L, keys, number + 1);
    } else {
        lua_pushlstring(L, key.data, key.size);
        lua_pushvalue(L, -1);
        lua_rawseti(L, keys, number + 1);
        *slot = (neap_key_slot){head, tail, (uint32_t)key.size, slot->members};
    }
    return slot;
}

/* As a fault unwinds, each level puts its step in front of the path. These return false. */
__attribute__((cold)) bool neap_path_add_name(neap_codecs *codecs, neap_bytes name);
__attribute__((cold, format(printf, 2, 3))) bool neap_path_add(neap_codecs *codecs, const char *format, ...);
/* The same for the key at a stack index. */
__attribute__((cold)) bool neap_path_add_key(neap_codecs *codecs, lua_State *L, int index);

/* Reports a decoder's fault at `offset`, and forgets the path. Returns false. */
__attribute__((cold)) bool neap_path_report(neap_codecs *codecs, const char *format_name, const char *problem,
                                            size_t offset, neap_error *error);

#endif
