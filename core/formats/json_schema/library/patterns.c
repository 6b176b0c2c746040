#include "patterns.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define HEAP_LIMIT_KIB (64 * 1024)

typedef struct {
    int64_t *steps;
    size_t position;
} progress;

static void *compile(neap_bytes text, neap_error *error)
{
    uint32_t options = PCRE2_UTF | PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF |
                       PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALT_BSUX);
    pcre2_set_newline(context, PCRE2_NEWLINE_ANYCRLF);
    int problem;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text.data, text.size, options, &problem, &offset, context);
    pcre2_compile_context_free(context);
    if (!code)
        pcre2_get_error_message(problem, (PCRE2_UCHAR *)error->message, sizeof error->message);
    return code;
}

/* PCRE2's own match limit starts anew at each position, and so does not bound a search. */
static int count_step(pcre2_callout_block *block, void *data)
{
    progress *so_far = data;
    size_t from = so_far->position, to = so_far->position = block->current_position;
    *so_far->steps -= 1 + (int64_t)(to > from ? to - from : from - to) / 8;
    return *so_far->steps < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static bool matches(void *pattern, neap_bytes text, int64_t *steps)
{
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    progress so_far = {steps, 0};
    int result = PCRE2_ERROR_NOMEMORY;
    if (context && match) {
        pcre2_set_callout(context, count_step, &so_far);
        pcre2_set_heap_limit(context, HEAP_LIMIT_KIB);
        result = pcre2_match(pattern, (PCRE2_SPTR)text.data, text.size, 0, 0, match, context);
    }
    pcre2_match_data_free(match);
    pcre2_match_context_free(context);
    *steps = result < PCRE2_ERROR_NOMATCH ? -1 : *steps - (int64_t)text.size / 8;
    return result >= 0;
}

static void free_pattern(void *pattern)
{
    pcre2_code_free(pattern);
}

const neap_json_patterns neap_json_schema_library = {compile, matches, free_pattern};
