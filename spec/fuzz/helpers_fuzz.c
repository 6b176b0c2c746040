/* The helpers that parse: times and their formats, the decoders, and what lies around PCRE2. An input is a
 * byte that picks the subject, a format or a pattern, a newline, and a text. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdlib.h>

#include "helpers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char script[] =
    "local neap = ...\n"
    "local time, re = neap.time, neap.re\n"
    "local zones = { 'UTC', 'America/St_Johns', 'Africa/Monrovia', 'Pacific/Apia' }\n"
    "local LIMITED = '(*NO_JIT)(*LIMIT_MATCH=5000)' -- Only the interpreter counts every step.\n"
    "return function(input)\n"
    "  local choice, form, text = input:byte() or 0, input:sub(2):match '([^\\n]*)\\n?(.*)'\n"
    "  local zone = zones[choice // 4 % 4 + 1]\n"
    "  local options = { zone = zone, format = form ~= '' and form or nil }\n"
    "  if choice % 4 == 0 then\n"
    "    pcall(time.parse, text, options)\n"
    "  elseif choice % 4 == 1 then\n"
    "    local ms = string.unpack('i8', text .. ('\\0'):rep(8)) // (1 << choice // 16 * 2)\n"
    "    local is_written, written = pcall(time.format, ms, options)\n"
    "    if is_written then pcall(time.parse, written, options) end\n"
    "    for _, exact in ipairs { { zone = zone }, { format = '%c.%f%z', zone = zone }, { format = '%s.%3f' "
    "} } do\n"
    "      is_written, written = pcall(time.format, ms, exact)\n"
    "      assert(not is_written or time.parse(written, exact) == ms)\n"
    "    end\n"
    "  elseif choice % 4 == 2 then\n"
    "    for _, codec in ipairs { neap.base64, neap.hex, neap.url } do\n"
    "      pcall(codec.decode, input:sub(2))\n"
    "      assert(codec.decode(codec.encode(text)) == text)\n"
    "    end\n"
    "  else\n"
    "    local pattern = (choice & 4 == 0 and '' or '(*BYTES)') .. LIMITED .. form:sub(1, 40)\n"
    "    text = text:sub(1, 40)\n"
    "    local is_done, same = pcall(re.gsub, text, pattern, '%0')\n"
    "    assert(not is_done or same == text)\n"
    "    pcall(re.gsub, text, pattern, text)\n"
    "    pcall(re.split, text, pattern)\n"
    "    pcall(re.match, text, pattern, choice // 8 - 16)\n"
    "  end\n"
    "end\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static lua_State *L;
    if (!L) {
        L = luaL_newstate();
        luaL_openlibs(L);
        if (luaL_loadstring(L, script) != LUA_OK)
            abort();
        lua_newtable(L);
        neap_helpers_open(L);
        lua_call(L, 1, 1);
    }
    lua_pushvalue(L, 1);
    lua_pushlstring(L, (const char *)data, size);
    lua_call(L, 1, 0); /* An error aborts. */
    return 0;
}
