/* The strings that a decoder has lately made. A value that repeats, such as a country or a status, is then
 * not checked, hashed or copied again. A field whose values do not repeat stops using it for a while. */
#ifndef NEAP_FORMATS_TEXT_CACHE_H
#define NEAP_FORMATS_TEXT_CACHE_H

#include "compiled.h"
#include "neap/wire.h"

enum { NEAP_TEXT_SLOT_BITS = 8, NEAP_TEXT_FIELDS = 128, NEAP_CACHED_TEXT_BYTES = 256 };

typedef struct {
    neap_text_ends ends;
    neap_bytes text; /* In the Lua string, which is kept. */
} neap_cached_text;

typedef struct {
    uint16_t misses;  /* Less the hits since. */
    uint16_t to_skip; /* How many more of its values pass the cache by. */
} neap_text_field;

typedef struct {
    int first_slot;
    neap_text_field fields[NEAP_TEXT_FIELDS];
    neap_cached_text texts[1 << NEAP_TEXT_SLOT_BITS];
} neap_text_cache;

/* It lasts as long as the decoder. May raise. */
neap_text_cache *neap_text_cache_create(neap_compiled *decoder, lua_State *L);

bool neap_text_cache_look_up(neap_text_cache *cache, lua_State *L, int kept, neap_text_field *field,
                             neap_bytes text);

/* Pushes the text, or returns false if it is not UTF-8. `kept` is the index of the decoder's kept values, and
 * `name` the slot of the field's name. May raise. */
__attribute__((always_inline)) static inline bool neap_text_cache_push(neap_text_cache *cache, lua_State *L,
                                                                       int kept, int name, neap_bytes text)
{
    neap_text_field *field = &cache->fields[(unsigned)name % NEAP_TEXT_FIELDS];
    if (field->to_skip)
        field->to_skip--;
    else if (text.size > 0 && text.size <= NEAP_CACHED_TEXT_BYTES)
        return neap_text_cache_look_up(cache, L, kept, field, text);
    if (!neap_is_utf8(text))
        return false;
    lua_pushlstring(L, text.data, text.size);
    return true;
}

#endif
