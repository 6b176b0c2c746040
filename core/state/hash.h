/* The 64-bit hash that the checksums in local copies are made of. Changing it changes their format. */
#ifndef NEAP_HASH_H
#define NEAP_HASH_H

#include "neap/bytes.h"

#define NEAP_HASH_ODD 0x9E3779B97F4A7C15U /* 2^64 over the golden ratio. */
#define NEAP_HASH_MIX 0xB504F333F9DE6485U /* 2^64 over the root of two, made odd. */

static inline uint64_t neap_hash_fold(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t neap_hash_load(const char *at, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, at, size);
    return word;
}

static inline uint64_t neap_hash(neap_bytes bytes, uint64_t seed)
{
    const char *at = bytes.data;
    size_t size = bytes.size;
    uint64_t hash = seed + (size + 1) * NEAP_HASH_MIX, last = 0;
    if (size >= 8) {
        for (size_t done = 0; done + 8 < size; done += 8)
            hash = neap_hash_fold(hash ^ neap_hash_load(at + done, 8), NEAP_HASH_ODD);
        last = neap_hash_load(at + size - 8, 8);
    } else if (size >= 4) {
        last = neap_hash_load(at, 4) << 32 ^ neap_hash_load(at + size - 4, 4);
    } else {
        for (size_t i = 0; i < size; i++)
            last = last << 8 | (unsigned char)at[i];
    }
    return neap_hash_fold(neap_hash_fold(hash ^ last, NEAP_HASH_ODD), NEAP_HASH_MIX);
}

#endif
