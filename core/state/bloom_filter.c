#include "bloom_filter.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* From 16 bits a key when it is made, down to 6, where about one absent key in fifteen gets through. */
#define FIRST_KEYS_PER_WORD 4
#define MOST_KEYS_PER_WORD 11
#define KEYS_SCANNED_PER_MISS 32 /* What takes about as long. */
#define LEAST_MISSES 64
#define SCAN_SLICE_KEYS 1024
#define LEAST_WORDS 1024
#define PROCESS_WORDS (32 * NEAP_MIB / sizeof(uint64_t))

static size_t words_in_use;

static void create(neap_bloom_filter *filter, size_t key_count)
{
    size_t words = key_count / FIRST_KEYS_PER_WORD + LEAST_WORDS;
    if (words_in_use + words > PROCESS_WORDS)
        return;
    words_in_use += words;
    *filter = (neap_bloom_filter){.words = neap_alloc(words, sizeof(uint64_t)),
                                  .word_count = words,
                                  .room = words * MOST_KEYS_PER_WORD};
    char room[NEAP_ENGINE_KEY_ROOM];
    neap_buffer_append(&filter->unscanned, room, neap_section_key(room, 0, NEAP_NIL).size);
}

void neap_bloom_filter_free(neap_bloom_filter *filter)
{
    words_in_use -= filter->word_count;
    free(filter->words);
    neap_buffer_free(&filter->unscanned);
    *filter = (neap_bloom_filter){0};
}

/* All of a key's bits are in one word. */
static size_t locate(const neap_bloom_filter *filter, neap_bytes key, uint64_t *bits)
{
    uint64_t hash = XXH3_64bits(key.data, key.size);
    *bits = 0;
    for (int shift = 0; shift < 24; shift += 6)
        *bits |= (uint64_t)1 << (hash >> shift & 63);
    return (hash >> 32) * filter->word_count >> 32;
}

void neap_bloom_filter_add(neap_bloom_filter *filter, neap_bytes key)
{
    if (filter->room == 0) {
        neap_bloom_filter_free(filter);
        return;
    }
    filter->words[filter->pending_word] |= filter->pending_bits;
    filter->pending_word = locate(filter, key, &filter->pending_bits);
    __builtin_prefetch(&filter->words[filter->pending_word], 1);
    filter->room--;
}

static int scan_slice(neap_bloom_filter *filter, neap_cursor *cursor)
{
    neap_checked_entry entry;
    int code = neap_cursor_find(cursor, neap_buffer_bytes(&filter->unscanned), &entry);
    for (int i = 0; code == 0 && entry.key.data && i < SCAN_SLICE_KEYS; i++) {
        neap_bloom_filter_add(filter, entry.key);
        code = neap_cursor_next(cursor, &entry);
    }
    filter->unscanned.size = 0;
    if (code == 0 && entry.key.data && filter->words)
        neap_buffer_append(&filter->unscanned, entry.key.data, entry.key.size);
    return code;
}

int neap_bloom_filter_note_miss(neap_bloom_filter *filter, neap_cursor *cursor)
{
    if (filter->words)
        return filter->unscanned.size > 0 ? scan_slice(filter, cursor) : 0;
    if (++filter->misses < LEAST_MISSES)
        return 0;
    MDB_stat tree;
    int code = mdb_stat(mdb_cursor_txn(cursor->lmdb), mdb_cursor_dbi(cursor->lmdb), &tree);
    if (code == 0 && filter->misses >= tree.ms_entries / KEYS_SCANNED_PER_MISS)
        create(filter, tree.ms_entries);
    return code;
}

bool neap_bloom_filter_lacks(const neap_bloom_filter *filter, neap_bytes key)
{
    if (!filter->words || filter->unscanned.size > 0)
        return false;
    uint64_t bits;
    size_t word = locate(filter, key, &bits);
    uint64_t present = filter->words[word] | (word == filter->pending_word ? filter->pending_bits : 0);
    return (present & bits) != bits;
}
