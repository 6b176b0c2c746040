/* What the JSON and MessagePack codecs share: a state's sentinels, its cache of keys, and error paths. */
#ifndef NEAP_CODECS_SHARED_H
#define NEAP_CODECS_SHARED_H

#include "codecs.h"
#include "neap/json_text.h"

#define NEAP_KEY_SLOT_BITS 9

/* The first and the last bytes of a text that is not empty. They may overlap, and cover up to 16. */
typedef struct {
    uint64_t head, tail;
} neap_text_ends;

static inline neap_text_ends neap_text_ends_of(neap_bytes text)
{
    uint64_t head = 0, tail = 0;
    if (text.size >= 8) {
        memcpy(&head, text.data, 8);
        memcpy(&tail, text.data + text.size - 8, 8);
    } else if (text.size >= 4) {
        memcpy(&head, text.data, 4);
        memcpy(&tail, text.data + text.size - 4, 4);
    } else {
        const unsigned char *bytes = (const unsigned char *)text.data;
        head = (uint64_t)bytes[0] << 16 | (uint64_t)bytes[text.size / 2] << 8 | bytes[text.size - 1];
    }
    return (neap_text_ends){head, tail};
}

static inline int neap_text_ends_hash(neap_text_ends ends, size_t size, int bits)
{
    return (int)((ends.head * 31 + ends.tail + size) * UINT64_C(0x9E3779B97F4A7C15) >> (64 - bits));
}

/* A recent key of up to 16 bytes, whose Lua string is in the table of keys under the slot's number. */
typedef struct {
    uint64_t head, tail;
    uint32_t size;
    uint32_t members;                     /* How many the last JSON object that began with this key had. */
    uint16_t next;                        /* The slot of the key that last came after it. */
    uint8_t spelled_size;                 /* 0 if `spelled` would not fit. */
    uint64_t spelled[2], spelled_mask[2]; /* ,"key": as compact JSON has it. */
} neap_key_slot;

/* Where the bytes of a large table are, in the value that is being encoded. */
typedef struct {
    const void *address;
    size_t start, size;
    int depth;
} neap_written_table;

struct neap_codecs {
    int null_ref, array_ref, decimal_ref,
        keys_ref;        /* In the registry; `array` and `decimal` are metatables. */
    int decimals_ref;    /* A weak table of the decimals, by their text. */
    int annotations_ref; /* annotations.c writes this and the next. */
    bool has_annotations;
    bool has_decimals; /* One has been made. */
    const void *null, *tombstone, *array_metatable, *decimal_metatable;
    neap_buffer scratch; /* Never in use while Lua code can run. */
    neap_buffer members; /* Of all the tables that are being encoded. */
    neap_buffer encoded; /* For neap.json.encode. */
    char path[240];      /* To the last fault; built from the inside out. */
    char last_path[240]; /* As the last error gave it. */
    char last_quote[96]; /* The last data that an error quoted, after its label. */
    size_t last_label_size;
    size_t public_size, last_public_size; /* How much of each a schema gave, before any key of the data's. */
    const void *ancestors[NEAP_JSON_DEPTH_LIMIT];
    neap_written_table written[251];
    neap_key_slot keys[1 << NEAP_KEY_SLOT_BITS];
};

bool neap_codecs_has_metatable(lua_State *L, int index, const void *metatable);

/* For a C function whose first upvalue they are. */
static inline neap_codecs *neap_codecs_of_upvalue(lua_State *L)
{
    return lua_touserdata(L, lua_upvalueindex(1));
}

/* Frees a buffer that one large value has grown, and empties any other. */
static inline void neap_codecs_recycle(neap_buffer *buffer)
{
    buffer->size = 0;
    if (buffer->capacity > 4 * NEAP_MIB)
        neap_buffer_free(buffer);
}

/* As a fault unwinds, each level puts its step in front of the path. These return false. */
__attribute__((cold)) bool neap_path_add_name(neap_codecs *codecs, neap_bytes name);
__attribute__((cold, format(printf, 2, 3))) bool neap_path_add(neap_codecs *codecs, const char *format, ...);
/* Those steps are private, as a key may be anyone's name. These two are a schema's, and may be logged. */
__attribute__((cold)) bool neap_path_add_field(neap_codecs *codecs, const char *name);
__attribute__((cold)) bool neap_path_add_item(neap_codecs *codecs, lua_Integer position);
/* A private step for the key at a stack index. */
__attribute__((cold)) bool neap_path_add_key(neap_codecs *codecs, lua_State *L, int index);

/* How an error shows any of a message's data, so that the log can leave it out. Gives the label, which is
 * the words before the data, and then the data. An error may have one. */
__attribute__((cold, format(printf, 3, 4))) const char *
neap_codecs_quote(neap_codecs *codecs, const char *label, const char *format, ...);

/* Reports a decoder's fault at `offset`, and forgets the path. Returns false. */
__attribute__((cold)) bool neap_path_report(neap_codecs *codecs, const char *format_name, const char *problem,
                                            size_t offset, neap_error *error);
/* Once an error has given the path. */
bool neap_path_end(neap_codecs *codecs);

#endif
