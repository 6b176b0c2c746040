/* neap.uuid. Each id comes from the kernel, so there is no state that a restart or a snapshot could repeat.
 */
#include <errno.h>
#include <unistd.h>

#include "binding.h"

int neap_uuid_create(lua_State *L)
{
    unsigned char bytes[16];
    if (getentropy(bytes, sizeof bytes) != 0)
        return luaL_error(L, "neap.uuid: cannot get random bytes from the kernel: %s", strerror(errno));
    neap_lua_repeat_value(lua_touserdata(L, lua_upvalueindex(1)), bytes, sizeof bytes, false);
    bytes[6] = (bytes[6] & 0x0F) | 0x40; /* The version. */
    bytes[8] = (bytes[8] & 0x3F) | 0x80; /* The variant. */
    char text[36], *at = text;
    for (size_t i = 0; i < sizeof bytes; i += 2, at += 4) {
        if (i >= 4 && i <= 10)
            *at++ = '-';
        neap_hex_write(at, bytes + i, 2);
    }
    lua_pushlstring(L, text, sizeof text);
    return 1;
}
