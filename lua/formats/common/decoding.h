/* One record's way from bytes to a Lua value: a cursor that never passes the end, the limit of depth, and the
 * fault. A function that fails has refused, and its callers add their steps with neap_path_add. */
#ifndef NEAP_FORMATS_DECODING_H
#define NEAP_FORMATS_DECODING_H

#include <lauxlib.h>

#include "compiled.h"
#include "neap/wire.h"

#define NEAP_STACK_PER_LEVEL 8
#define NEAP_RESERVED_LEVELS 3 /* That have their room from the start. */

typedef struct {
    const char *at, *end; /* `end` may be drawn in for a nested message. A fault is reported at `at`. */
    const char *start;
    lua_State *L;
    neap_codecs *codecs;
    neap_error *error;
    int kept; /* The index of the table of kept values. */
    int depth;
} neap_decoding;

/* Pushes the table of kept values. */
static inline neap_decoding neap_decoding_begin(const neap_compiled *compiled, lua_State *L, neap_bytes bytes,
                                                neap_error *error)
{
    const char *start = bytes.data ? bytes.data : "";
    luaL_checkstack(L, (NEAP_RESERVED_LEVELS + 1) * NEAP_STACK_PER_LEVEL, NULL);
    return (neap_decoding){
        start, start + bytes.size, start, L, compiled->codecs, error, neap_compiled_push_kept(compiled, L),
        0};
}

/* Leaves only the value that is on top, or else nothing, and then gives the error its offset and path. */
bool neap_decoding_end(neap_decoding *in, bool decoded, const char *format_name);

/* Pops a value, and makes it the annotation at `slot` of the table at an absolute index. May raise. */
void neap_decoding_annotate(neap_decoding *in, int slot, int table);

#define neap_decoding_refuse(in, ...) neap_fail((in)->error, __VA_ARGS__)

/* Before a table is made, with room for NEAP_STACK_PER_LEVEL values. Take one from `depth` after it. */
static inline bool neap_decoding_descend(neap_decoding *in)
{
    return ++in->depth <= NEAP_RESERVED_LEVELS ||
           (in->depth <= NEAP_JSON_DEPTH_LIMIT && lua_checkstack(in->L, NEAP_STACK_PER_LEVEL)) ||
           neap_decoding_refuse(in, "nested more than %d deep", in->depth - 1);
}

static inline size_t neap_decoding_left(const neap_decoding *in)
{
    return (size_t)(in->end - in->at);
}

bool neap_take_long_varint(neap_decoding *in, uint64_t *number);

static inline bool neap_take_varint(neap_decoding *in, uint64_t *number)
{
    if (in->at == in->end || (unsigned char)*in->at >= 0x80)
        return neap_take_long_varint(in, number);
    *number = (unsigned char)*in->at++;
    return true;
}

__attribute__((cold)) void neap_decoding_report_shortage(neap_decoding *in, uint64_t size);

static inline bool neap_take_bytes(neap_decoding *in, uint64_t size, neap_bytes *bytes)
{
    if (size > neap_decoding_left(in)) {
        neap_decoding_report_shortage(in, size);
        return false;
    }
    *bytes = (neap_bytes){in->at, size};
    in->at += size;
    return true;
}

/* For a text that was taken, and is not UTF-8. */
static inline bool neap_decoding_refuse_text(neap_decoding *in, neap_bytes text)
{
    in->at = text.data + neap_utf8_prefix(text);
    return neap_decoding_refuse(in, "a string is not UTF-8");
}

/* Refuses what is not UTF-8. */
static inline bool neap_take_text(neap_decoding *in, uint64_t size, neap_bytes *text)
{
    return neap_take_bytes(in, size, text) && (neap_is_utf8(*text) || neap_decoding_refuse_text(in, *text));
}

#endif
