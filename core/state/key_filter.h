/* A Bloom filter over a local copy's keys. Looking for a key that is not there is most of what a growing
 * store asks of its engine, and this answers in one memory access where the tree takes a dozen. Zeroed is no
 * filter. Called only from the run loop. */
#ifndef NEAP_KEY_FILTER_H
#define NEAP_KEY_FILTER_H

#include "neap/bytes.h"

typedef struct {
    uint64_t *words; /* NULL when there is no filter. */
    size_t word_count;
    size_t room; /* How many more keys it takes. */
    /* The last key is set only with the next, by when its word has arrived from memory. */
    size_t pending_word;
    uint64_t pending_bits;
} neap_key_filter;

/* Starts an empty filter with room for `key_count` keys and more. False if the process's filters would then
 * take too much memory together. */
bool neap_key_filter_create(neap_key_filter *filter, size_t key_count);
void neap_key_filter_free(neap_key_filter *filter);
/* Does nothing if there is no filter, and frees one that is full. */
void neap_key_filter_add(neap_key_filter *filter, neap_bytes key);
/* True only if the key was never added; always false if there is no filter. */
bool neap_key_filter_lacks(const neap_key_filter *filter, neap_bytes key);

#endif
