#include "text_cache.h"

/* After too many misses a field skips the cache, and then has a few more tries. */
enum { MISS_LIMIT = 64, SKIPPED_VALUES = 4096, LATER_TRIES = 16 };

neap_text_cache *neap_text_cache_create(neap_compiled *decoder, lua_State *L)
{
    neap_text_cache *cache = neap_compiled_alloc(decoder, 1, sizeof *cache);
    cache->first_slot = decoder->kept_count + 1;
    for (size_t i = 0; i < NEAP_COUNT(cache->texts); i++) {
        lua_pushboolean(L, false);
        neap_compiled_keep(decoder, L);
    }
    return cache;
}

/* Leaves the cache's entry to the caller, since a finalizer may use it while the string is made. */
__attribute__((noinline)) static bool push_missing(lua_State *L, int kept, int slot, neap_text_field *field,
                                                   neap_bytes text)
{
    if (++field->misses == MISS_LIMIT)
        *field = (neap_text_field){MISS_LIMIT - LATER_TRIES, SKIPPED_VALUES};
    if (!neap_is_utf8(text))
        return false;
    lua_pushlstring(L, text.data, text.size);
    lua_pushvalue(L, -1);
    lua_rawseti(L, kept, slot);
    return true;
}

static bool has_same_middle(const char *cached, neap_bytes text)
{
    uint64_t differs = 0;
    for (size_t at = sizeof differs; at + sizeof differs < text.size; at += sizeof differs)
        differs |= neap_fixed64_read(cached + at) ^ neap_fixed64_read(text.data + at);
    return !differs;
}

bool neap_text_cache_look_up(neap_text_cache *cache, lua_State *L, int kept, neap_text_field *field,
                             neap_bytes text)
{
    const neap_text_ends ends = neap_text_ends_of(text);
    const int number = neap_text_ends_hash(ends, text.size, NEAP_TEXT_SLOT_BITS);
    neap_cached_text *cached = &cache->texts[number];
    if (cached->ends.head == ends.head && cached->ends.tail == ends.tail && cached->text.size == text.size &&
        has_same_middle(cached->text.data, text)) {
        field->misses -= field->misses > 0;
        lua_rawgeti(L, kept, cache->first_slot + number);
        return true;
    }
    if (!push_missing(L, kept, cache->first_slot + number, field, text))
        return false;
    *cached = (neap_cached_text){ends, neap_to_bytes(L, -1)};
    return true;
}
