/* What libneap-pcre2.so exports. Only the thread that runs scripts calls it. A search keeps nothing, so
 * searches with one pattern may be interleaved. */
#ifndef NEAP_PCRE2_LIBRARY_H
#define NEAP_PCRE2_LIBRARY_H

#include "neap/bytes.h"
#include "neap/library.h"

#define NEAP_REGEX_GROUP_LIMIT 100
#define NEAP_REGEX_UNSET SIZE_MAX

typedef struct {
    void *code;
    bool is_utf8;
    bool is_machine_code; /* Its search allocates nothing, and may be left at any instruction. */
    int group_count, name_count;
    size_t memory_bytes;
} neap_regex;

typedef struct {
    neap_bytes text; /* Valid UTF-8, if the pattern `is_utf8`; `start` is then at a character's start. */
    size_t start;
    bool after_empty; /* An empty match at `start` does not count. */
    /* Of the last match, and then of each group. One that took no part has NEAP_REGEX_UNSET. */
    struct {
        size_t start, end;
    } spans[NEAP_REGEX_GROUP_LIMIT + 1];
} neap_regex_search;

typedef enum { NEAP_REGEX_FOUND, NEAP_REGEX_NOT_FOUND, NEAP_REGEX_FAILED } neap_regex_outcome;

typedef struct {
    /* NULL, or else the problem and its offset in the pattern. The text lasts until the next call. */
    const char *(*compile)(neap_regex *regex, neap_bytes pattern, size_t *offset);
    /* Leaves it zeroed, and takes one that is. */
    void (*release)(neap_regex *regex);
    /* Fails at a limit on work or memory, and unless it is machine code, once `should_stop` says so. */
    neap_regex_outcome (*find)(const neap_regex *regex, neap_regex_search *search, bool (*should_stop)(void),
                               const char **problem);
    /* Several groups may have one name. */
    const char *(*name_at)(const neap_regex *regex, int index, int *group);
} neap_pcre2;

extern NEAP_LIBRARY_EXPORT const neap_pcre2 neap_pcre2_library;

#endif
