/* neap.re. Each function takes the text and the pattern first, and has the cache as its first upvalue. A
 * callback or a finalizer may use the module in the middle of a call: so a call's search is on the C stack,
 * and its compiled pattern on Lua's. */
#include "binding.h"
#include "neap/text.h"
#include "pcre2/library.h"
#include "watchdog.h"

#define REGEX_TYPE "neap.re pattern"
#define CACHE lua_upvalueindex(1)
#define CACHED_PATTERNS 1000
#define CACHED_BYTES (32 * NEAP_MIB)

enum { TEXT = 1, PATTERN, REPLACEMENT };

/* Its user value is the table of compiled patterns, by their text. */
typedef struct {
    size_t count, memory_bytes;
} cache;

typedef struct {
    const char *name; /* Of the function, for errors. */
    const neap_regex *regex;
    neap_regex_search search;
    neap_regex_outcome outcome;
    const char *problem;
} matcher;

static const neap_pcre2 *library;

static int release(lua_State *L)
{
    library->release(luaL_checkudata(L, 1, REGEX_TYPE));
    return 0;
}

/* A full cache starts anew. The collector frees each pattern once no call is using it. */
static void keep(lua_State *L, int pattern, const neap_regex *regex)
{
    cache *self = lua_touserdata(L, CACHE);
    if (self->count >= CACHED_PATTERNS || self->memory_bytes >= CACHED_BYTES) {
        lua_newtable(L);
        lua_setiuservalue(L, CACHE, 1);
        *self = (cache){0};
    }
    self->count++;
    self->memory_bytes += regex->memory_bytes + lua_rawlen(L, pattern);
    lua_getiuservalue(L, CACHE, 1);
    lua_pushvalue(L, pattern);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    /* The collector must keep pace with memory that it cannot see. */
    if (lua_gc(L, LUA_GCISRUNNING) > 0)
        lua_gc(L, LUA_GCSTEP, (int)(regex->memory_bytes / NEAP_KIB) + 1);
}

static const neap_regex *push_regex(lua_State *L, const char *name, int pattern)
{
    lua_getiuservalue(L, CACHE, 1);
    lua_pushvalue(L, pattern);
    lua_rawget(L, -2);
    lua_remove(L, -2);
    neap_regex *regex = lua_touserdata(L, -1);
    if (regex && regex->code) /* A state that is closing may have finalized it. */
        return regex;
    lua_pop(L, 1);

    neap_error error;
    if (!library && !(library = neap_library_load("pcre2", &error)))
        luaL_error(L, "neap.re.%s: %s", name, error.message);
    regex = memset(lua_newuserdatauv(L, sizeof *regex, 0), 0, sizeof *regex);
    if (luaL_newmetatable(L, REGEX_TYPE)) {
        lua_pushcfunction(L, release);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    size_t offset;
    const char *problem = library->compile(regex, neap_to_bytes(L, pattern), &offset);
    if (problem)
        luaL_error(L, "neap.re.%s: the pattern is wrong after %I bytes: %s", name, (lua_Integer)offset,
                   problem);
    keep(L, pattern, regex);
    return regex;
}

/* Pushes the compiled pattern. The search is large, so only what it reads is set. */
static void resume(lua_State *L, matcher *self, const char *name, int text, int pattern)
{
    self->name = name;
    self->regex = push_regex(L, name, pattern);
    self->search.text = neap_to_bytes(L, text);
    self->search.start = 0;
    self->search.after_empty = false;
}

static void begin(lua_State *L, matcher *self, const char *name)
{
    neap_bytes text = neap_check_bytes(L, TEXT);
    neap_check_bytes(L, PATTERN);
    resume(L, self, name, TEXT, PATTERN);
    size_t valid = self->regex->is_utf8 ? neap_utf8_prefix(text) : text.size;
    if (valid < text.size)
        luaL_error(L,
                   "neap.re.%s: at byte %I, the text is not UTF-8; a pattern that starts with (*BYTES) takes "
                   "any bytes",
                   name, (lua_Integer)valid + 1);
}

/* `init` counts bytes, as in Lua. One in the middle of a character stands for the next. */
static void start_at(matcher *self, lua_Integer init)
{
    neap_bytes text = self->search.text;
    lua_Integer size = (lua_Integer)text.size;
    size_t start = (size_t)(init > 0 ? init - 1 : init == 0 || init < -size ? 0 : size + init);
    while (self->regex->is_utf8 && start < text.size && (text.data[start] & 0xC0) == 0x80)
        start++;
    self->search.start = start;
}

static void find(void *argument)
{
    matcher *self = argument;
    self->outcome = library->find(self->regex, &self->search, neap_watchdog_is_late, &self->problem);
}

static bool find_next(lua_State *L, matcher *self)
{
    neap_regex_search *search = &self->search;
    if (search->start > search->text.size)
        return false;
    if (self->regex->is_machine_code)
        neap_watchdog_run_abandonable(find, self);
    else
        find(self);
    neap_watchdog_check(L);
    if (self->outcome == NEAP_REGEX_FAILED)
        luaL_error(L, "neap.re.%s: %s", self->name, self->problem);
    if (self->outcome == NEAP_REGEX_NOT_FOUND)
        return false;
    search->start = search->spans[0].end;
    search->after_empty = search->spans[0].start == search->start;
    return true;
}

/* Empty if it took no part. */
static neap_bytes group_text(const matcher *self, int group)
{
    size_t start = self->search.spans[group].start, end = self->search.spans[group].end;
    return start < end ? (neap_bytes){self->search.text.data + start, end - start} : neap_bytes_of("");
}

static bool took_part(const matcher *self, int group)
{
    return self->search.spans[group].start != NEAP_REGEX_UNSET;
}

/* The whole match stands in for a first group that the pattern lacks. */
static int first_capture(const matcher *self)
{
    return self->regex->group_count > 0;
}

static int push_captures(lua_State *L, const matcher *self)
{
    const neap_regex *regex = self->regex;
    if (regex->name_count > 0) {
        lua_createtable(L, 0, regex->name_count);
        for (int i = regex->name_count - 1, group; i >= 0; i--) {
            const char *name = library->name_at(regex, i, &group);
            if (took_part(self, group)) {
                neap_push_bytes(L, group_text(self, group));
                lua_setfield(L, -2, name);
            }
        }
        return 1;
    }
    luaL_checkstack(L, regex->group_count + 1, "too many groups");
    for (int group = first_capture(self); group <= regex->group_count; group++)
        neap_push_bytes(L, group_text(self, group));
    return regex->group_count + !first_capture(self);
}

static int match(lua_State *L)
{
    lua_Integer init = luaL_optinteger(L, 3, 1);
    matcher self;
    begin(L, &self, "match");
    start_at(&self, init);
    if (find_next(L, &self))
        return push_captures(L, &self);
    lua_pushnil(L);
    return 1;
}

/* After the cache, its upvalues are the text, the pattern, where to go on, and `after_empty`. */
static int next_match(lua_State *L)
{
    matcher self;
    resume(L, &self, "gmatch", lua_upvalueindex(2), lua_upvalueindex(3));
    self.search.start = (size_t)lua_tointeger(L, lua_upvalueindex(4));
    self.search.after_empty = lua_toboolean(L, lua_upvalueindex(5));
    if (!find_next(L, &self))
        return 0;
    lua_pushinteger(L, (lua_Integer)self.search.start);
    lua_replace(L, lua_upvalueindex(4));
    lua_pushboolean(L, self.search.after_empty);
    lua_replace(L, lua_upvalueindex(5));
    return push_captures(L, &self);
}

static int gmatch(lua_State *L)
{
    lua_Integer init = luaL_optinteger(L, 3, 1);
    matcher self;
    begin(L, &self, "gmatch");
    start_at(&self, init);
    lua_pushvalue(L, CACHE);
    lua_pushvalue(L, TEXT);
    lua_pushvalue(L, PATTERN);
    lua_pushinteger(L, (lua_Integer)self.search.start);
    lua_pushboolean(L, false);
    lua_pushcclosure(L, next_match, 5);
    return 1;
}

/* The first group of that name that took part, or else any of them; -1 if there is none. */
static int group_named(const matcher *self, neap_bytes name)
{
    int found = -1;
    for (int i = 0, group; i < self->regex->name_count; i++)
        if (neap_bytes_equal(name, neap_bytes_of(library->name_at(self->regex, i, &group))) &&
            (found < 0 || !took_part(self, found)))
            found = group;
    return found;
}

/* Takes what follows a '%': a digit, or a name in braces. */
static int take_group(lua_State *L, const matcher *self, neap_bytes *template)
{
    const char *start = template->data, *end = *start == '{' ? memchr(start, '}', template->size) : start;
    int group = -1;
    if (*start >= '0' && *start <= '9')
        group = *start == '1' ? first_capture(self) : *start - '0';
    else if (*start == '{' && end)
        group = group_named(self, (neap_bytes){start + 1, (size_t)(end - start) - 1});
    if (group < 0 || group > self->regex->group_count)
        return luaL_error(
            L,
            "neap.re.gsub: the '%%' at byte %I of the replacement names no group of the pattern; "
            "write %%1, %%{name}, or %%%% for the sign itself",
            (lua_Integer)(start - lua_tostring(L, REPLACEMENT)));
    *template = neap_bytes_after(*template, (size_t)(end - start) + 1);
    return group;
}

static void add_bytes(luaL_Buffer *out, neap_bytes bytes)
{
    luaL_addlstring(out, bytes.data, bytes.size);
}

static void add_template(lua_State *L, const matcher *self, luaL_Buffer *out)
{
    neap_bytes template = neap_to_bytes(L, REPLACEMENT);
    for (const char *sign; (sign = memchr(template.data, '%', template.size));) {
        size_t size = (size_t)(sign - template.data);
        bool is_escape = sign[1] == '%';
        luaL_addlstring(out, template.data, size + is_escape);
        template = neap_bytes_after(template, size + 1 + is_escape);
        if (!is_escape)
            add_bytes(out, group_text(self, take_group(L, self, &template)));
    }
    add_bytes(out, template);
}

static void add_computed(lua_State *L, const matcher *self, luaL_Buffer *out)
{
    if (lua_istable(L, REPLACEMENT)) {
        neap_push_bytes(L, group_text(self, first_capture(self)));
        lua_gettable(L, REPLACEMENT);
    } else {
        lua_pushvalue(L, REPLACEMENT);
        lua_call(L, push_captures(L, self), 1);
    }
    neap_bytes digits = lua_isuserdata(L, -1) ? neap_decimal_text(neap_codecs_open(L), L, -1) : NEAP_NIL;
    if (digits.data || !lua_toboolean(L, -1)) {
        neap_push_bytes(L, digits.data ? digits : group_text(self, 0));
        lua_replace(L, -2);
    }
    if (!lua_isstring(L, -1))
        luaL_error(L, "neap.re.gsub: a replacement must be a string, a number, false or nil, but is a %s",
                   luaL_typename(L, -1));
    luaL_addvalue(out);
}

static neap_bytes slice(const matcher *self, size_t start, size_t end)
{
    return (neap_bytes){self->search.text.data + start, end - start};
}

static int gsub(lua_State *L)
{
    bool is_template = lua_isstring(L, REPLACEMENT);
    luaL_argexpected(L, is_template || lua_istable(L, REPLACEMENT) || lua_isfunction(L, REPLACEMENT),
                     REPLACEMENT, "string, table or function");
    lua_Integer most = luaL_optinteger(L, 4, LUA_MAXINTEGER), count = 0;
    matcher self;
    begin(L, &self, "gsub");
    luaL_Buffer out;
    luaL_buffinit(L, &out);
    size_t copied = 0;
    for (; count < most && find_next(L, &self); count++, copied = self.search.start) {
        add_bytes(&out, slice(&self, copied, self.search.spans[0].start));
        (is_template ? add_template : add_computed)(L, &self, &out);
    }
    add_bytes(&out, slice(&self, copied, self.search.text.size));
    luaL_pushresult(&out);
    lua_pushinteger(L, count);
    return 2;
}

static int split(lua_State *L)
{
    lua_Integer most = luaL_optinteger(L, 3, LUA_MAXINTEGER), count = 1;
    luaL_argcheck(L, most > 0, 3, "there is at least one piece");
    matcher self;
    begin(L, &self, "split");
    lua_newtable(L);
    size_t piece = 0, size = self.search.text.size;
    while (count < most && find_next(L, &self)) {
        size_t start = self.search.spans[0].start;
        if (self.search.after_empty && (start == piece || start == size))
            continue; /* An empty match makes no empty piece. */
        neap_push_bytes(L, slice(&self, piece, start));
        lua_rawseti(L, -2, count++);
        piece = self.search.start;
    }
    neap_push_bytes(L, slice(&self, piece, size));
    lua_rawseti(L, -2, count);
    return 1;
}

void neap_regex_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"match", match}, {"gmatch", gmatch}, {"gsub", gsub}, {"split", split}, {NULL, NULL}};
    luaL_newlibtable(L, functions);
    *(cache *)lua_newuserdatauv(L, sizeof(cache), 1) = (cache){0};
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    luaL_setfuncs(L, functions, 1);
}
