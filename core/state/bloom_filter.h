/* A Bloom filter over a local copy's keys. Looking for a key that is not there is most of what a growing
 * store asks of its engine, and this answers in one memory access where the tree takes a dozen. Zeroed is no
 * filter. Called only from the run loop. */
#ifndef NEAP_BLOOM_FILTER_H
#define NEAP_BLOOM_FILTER_H

#include "checked_cursor.h"

typedef struct {
    uint64_t *words; /* NULL when there is no filter. */
    size_t word_count;
    size_t room; /* How many more keys it takes. */
    /* The last key is set only with the next, by when its word has arrived from memory. */
    size_t pending_word;
    uint64_t pending_bits;
    size_t misses;         /* Searches in vain, which a filter would have spared. */
    neap_buffer unscanned; /* The first key that it still lacks; empty once it is whole. */
} neap_bloom_filter;

/* Starts a filter once its absence has cost as much as a scan will, unless the process's filters would take
 * too much memory together. Each miss then builds a part, so none takes long. Returns the cursor's code. */
int neap_bloom_filter_note_miss(neap_bloom_filter *filter, neap_cursor *cursor);
void neap_bloom_filter_free(neap_bloom_filter *filter);
/* For each new key. Does nothing if there is no filter, and frees one that is full. */
void neap_bloom_filter_add(neap_bloom_filter *filter, neap_bytes key);
/* True only if the copy lacks the key; always false until there is a whole filter. */
bool neap_bloom_filter_lacks(const neap_bloom_filter *filter, neap_bytes key);

#endif
