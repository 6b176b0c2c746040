/* PCRE2's own limit on work does not bound a search: it starts anew at each position of the text, counts no
 * scan of a run, and in machine code no plain alternative either. Callouts can end any search, but make it
 * several times slower. So only an interpreted pattern has them, and the caller abandons a search in machine
 * code. */
#include "library.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define BYTES_PREFIX "(*BYTES)"
#define STEPS 10000000
#define STEPS_PER_BYTE 16
#define STACK_BYTES (32 * NEAP_MIB)

static pcre2_match_data *match;
static pcre2_match_context *context;
static pcre2_jit_stack *stack;

static const char *message_of(int code)
{
    static PCRE2_UCHAR message[256];
    pcre2_get_error_message(code, message, sizeof message);
    return (const char *)message;
}

static bool prepare(void)
{
    match = match ? match : pcre2_match_data_create(NEAP_REGEX_GROUP_LIMIT + 1, NULL);
    if (!context && (context = pcre2_match_context_create(NULL))) {
        stack = pcre2_jit_stack_create(32 * NEAP_KIB, STACK_BYTES, NULL);
        pcre2_jit_stack_assign(context, NULL, stack);
        pcre2_set_heap_limit(context, STACK_BYTES / NEAP_KIB);
    }
    return match && context;
}

static void release(neap_regex *regex)
{
    pcre2_code_free(regex->code);
    *regex = (neap_regex){0};
}

static int count_of(const pcre2_code *code, uint32_t what)
{
    uint32_t count;
    pcre2_pattern_info(code, what, &count);
    return (int)count;
}

static size_t size_of(const pcre2_code *code, uint32_t what)
{
    size_t size;
    pcre2_pattern_info(code, what, &size);
    return size;
}

static const char *compile(neap_regex *regex, neap_bytes pattern, size_t *offset)
{
    *offset = 0;
    if (!prepare())
        return message_of(PCRE2_ERROR_NOMEMORY);
    size_t skipped = neap_bytes_start_with(pattern, BYTES_PREFIX) ? strlen(BYTES_PREFIX) : 0;
    pattern = neap_bytes_after(pattern, skipped);
    /* PCRE2_MATCH_INVALID_UTF is no use: with it, 10.42's \D, \S and \W match no character past ASCII. */
    uint32_t options = skipped ? PCRE2_NEVER_UTF : PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C;
    int code;
    PCRE2_SPTR source = (PCRE2_SPTR)pattern.data;
    *regex = (neap_regex){.is_utf8 = !skipped,
                          .code = pcre2_compile(source, pattern.size, options, &code, offset, NULL)};
    if (regex->code) {
        pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
        regex->is_machine_code = size_of(regex->code, PCRE2_INFO_JITSIZE) > 0;
    }
    if (regex->code && !regex->is_machine_code) { /* The system may forbid it. */
        pcre2_code_free(regex->code);
        regex->code = pcre2_compile(source, pattern.size, options | PCRE2_AUTO_CALLOUT, &code, offset, NULL);
    }
    if (!regex->code) {
        *offset += skipped;
        return message_of(code);
    }
    regex->group_count = count_of(regex->code, PCRE2_INFO_CAPTURECOUNT);
    regex->name_count = count_of(regex->code, PCRE2_INFO_NAMECOUNT);
    if (regex->group_count > NEAP_REGEX_GROUP_LIMIT) {
        *offset = 0;
        release(regex);
        return "it has more than 100 groups that capture";
    }
    regex->memory_bytes = size_of(regex->code, PCRE2_INFO_SIZE) + size_of(regex->code, PCRE2_INFO_JITSIZE);
    return NULL;
}

static int poll_caller(pcre2_callout_block *block, void *should_stop)
{
    (void)block;
    return (*(bool (**)(void))should_stop)() ? PCRE2_ERROR_CALLOUT : 0;
}

static const char *explain(int code)
{
    switch (code) {
    case PCRE2_ERROR_MATCHLIMIT:
        return "the pattern backtracks too much on this text; look for a repeat within a repeat, as in (a+)+";
    case PCRE2_ERROR_JIT_STACKLIMIT:
    case PCRE2_ERROR_HEAPLIMIT:
        return "the pattern needs more than 32 MiB to backtrack on this text; repeat a class, as in [ab]*, "
               "and "
               "not a group";
    default:
        return message_of(code);
    }
}

static neap_regex_outcome find(const neap_regex *regex, neap_regex_search *search, bool (*should_stop)(void),
                               const char **problem)
{
    pcre2_set_callout(context, poll_caller, &should_stop);
    size_t steps = STEPS + STEPS_PER_BYTE * search->text.size;
    pcre2_set_match_limit(context, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
    int count =
        pcre2_match(regex->code, (PCRE2_SPTR)search->text.data, search->text.size, search->start,
                    PCRE2_NO_UTF_CHECK | (search->after_empty ? PCRE2_NOTEMPTY_ATSTART : 0), match, context);
    if (count == PCRE2_ERROR_NOMATCH)
        return NEAP_REGEX_NOT_FOUND;
    if (count < 0) {
        *problem = explain(count);
        return NEAP_REGEX_FAILED;
    }
    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(match);
    for (int i = 0; i <= regex->group_count; i++) {
        search->spans[i].start = i < count ? offsets[2 * i] : NEAP_REGEX_UNSET;
        search->spans[i].end = i < count ? offsets[2 * i + 1] : NEAP_REGEX_UNSET;
    }
    /* A \K that a lookaround reaches through a subroutine can do this. */
    if (offsets[0] < search->start || offsets[0] > offsets[1]) {
        *problem = "the pattern's \\K moves the start outside the match";
        return NEAP_REGEX_FAILED;
    }
    return NEAP_REGEX_FOUND;
}

static const char *name_at(const neap_regex *regex, int index, int *group)
{
    PCRE2_SPTR entry;
    pcre2_pattern_info(regex->code, PCRE2_INFO_NAMETABLE, &entry);
    entry += index * count_of(regex->code, PCRE2_INFO_NAMEENTRYSIZE);
    *group = entry[0] << 8 | entry[1];
    return (const char *)entry + 2;
}

const neap_pcre2 neap_pcre2_library = {compile, release, find, name_at};
