/* neap.base64, neap.hex and neap.url. */
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "binding.h"
#include "neap/text.h"

static int refuse(lua_State *L, const char *encoding, size_t offset, const char *problem)
{
    return luaL_error(L, "neap.%s.decode: at byte %I, the text %s", encoding, (lua_Integer)offset + 1,
                      problem);
}

/* The only option, of the second argument. */
static bool read_flag(lua_State *L, const char *name)
{
    neap_helper_push_options(L, 2, (const char *[]){name, NULL});
    if (!lua_isnil(L, 3) && !lua_isboolean(L, 3))
        luaL_argerror(L, 2, lua_pushfstring(L, "`%s` must be true or false", name));
    return lua_toboolean(L, 3);
}

/* isalnum follows the locale. */
static bool is_alphanumeric(char byte)
{
    return ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || (byte >= '0' && byte <= '9');
}

static int base64_encode(lua_State *L)
{
    neap_bytes bytes = neap_check_bytes(L, 1);
    bool is_for_url = read_flag(L, "url");
    luaL_argcheck(L, bytes.size < INT_MAX / 4 * 3, 1, "it is too long");
    luaL_Buffer out;
    char *text = luaL_buffinitsize(L, &out, (bytes.size + 2) / 3 * 4 + 1);
    size_t size =
        (size_t)EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)bytes.data, (int)bytes.size);
    if (is_for_url) {
        size = (bytes.size * 4 + 2) / 3;
        for (size_t i = 0; i < size; i++)
            text[i] = text[i] == '+' ? '-' : text[i] == '/' ? '_' : text[i];
    }
    luaL_pushresultsize(&out, size);
    return 1;
}

/* How many bytes at the start are the end of a line and the next one's indent. Other spaces do not count: a
 * form's decoder makes one of each '+', and leaving it out would shift all that follows. */
static size_t line_break_size(neap_bytes text)
{
    size_t size = strspn(text.data, " \t\r\n"); /* Lua's strings end with a NUL. */
    return memchr(text.data, '\n', size) || memchr(text.data, '\r', size) ? size : 0;
}

/* Copies the digits in the standard alphabet, which is all that OpenSSL reads, and returns their number. */
static size_t gather_digits(lua_State *L, neap_bytes text, char *digits)
{
    size_t count = 0, padding = 0, last = 0;
    for (size_t at = 0; at < text.size; at++) {
        char byte = text.data[at] == '-' ? '+' : text.data[at] == '_' ? '/' : text.data[at];
        if (is_alphanumeric(byte) || byte == '+' || byte == '/') {
            if (padding > 0)
                refuse(L, "base64", at, "goes on after its padding");
            digits[count++] = byte;
            last = at;
        } else if (byte == '=') {
            if (count % 4 < 2 || count % 4 + ++padding > 4)
                refuse(L, "base64", at, "has padding where none belongs");
        } else {
            size_t skipped = line_break_size(neap_bytes_after(text, at));
            if (skipped == 0)
                refuse(L, "base64", at,
                       byte == ' ' ? "has a space, which may have been a '+'" : "is not base64");
            at += skipped - 1;
        }
    }
    if (count % 4 == 1)
        refuse(L, "base64", last, "ends in the middle of a byte");
    return count;
}

static int base64_decode(lua_State *L)
{
    neap_bytes text = neap_check_bytes(L, 1);
    luaL_argcheck(L, text.size < INT_MAX - 3, 1, "it is too long");
    size_t room = (text.size + 3) / 4 * 3;
    luaL_Buffer out;
    char *bytes = luaL_buffinitsize(L, &out, room + text.size + 3), *digits = bytes + room;
    size_t count = gather_digits(L, text, digits);
    memset(digits + count, '=', 3);
    EVP_DecodeBlock((unsigned char *)bytes, (unsigned char *)digits, (int)(count + 3) / 4 * 4);
    luaL_pushresultsize(&out, count * 3 / 4);
    return 1;
}

const luaL_Reg neap_base64_functions[] = {{"encode", base64_encode}, {"decode", base64_decode}, {NULL, NULL}};

/* Negative unless two hexadecimal digits start `text`, which ends with a NUL. */
static int read_byte(const char *text)
{
    int high = OPENSSL_hexchar2int((unsigned char)text[0]);
    int low = high < 0 ? -1 : OPENSSL_hexchar2int((unsigned char)text[1]);
    return low < 0 ? -1 : high << 4 | low;
}

void neap_hex_write(char *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (const unsigned char *at = bytes; size > 0; size--, at++) {
        *out++ = digits[*at >> 4];
        *out++ = digits[*at & 15];
    }
}

void neap_hex_push(lua_State *L, const void *bytes, size_t size)
{
    luaL_Buffer out;
    neap_hex_write(luaL_buffinitsize(L, &out, 2 * size), bytes, size);
    luaL_pushresultsize(&out, 2 * size);
}

static int hex_encode(lua_State *L)
{
    neap_bytes bytes = neap_check_bytes(L, 1);
    neap_hex_push(L, bytes.data, bytes.size);
    return 1;
}

static int hex_decode(lua_State *L)
{
    neap_bytes text = neap_check_bytes(L, 1);
    bool has_prefix = neap_bytes_start_with(text, "0x") || neap_bytes_start_with(text, "0X") ||
                      neap_bytes_start_with(text, "\\x"); /* The last is PostgreSQL's. */
    luaL_Buffer out;
    luaL_buffinitsize(L, &out, text.size / 2);
    for (size_t at = has_prefix ? 2 : 0; at < text.size;) {
        int byte = read_byte(text.data + at);
        size_t size = byte < 0 ? line_break_size(neap_bytes_after(text, at)) : 2;
        if (byte >= 0)
            luaL_addchar(&out, (char)byte);
        else if (size == 0 && OPENSSL_hexchar2int((unsigned char)text.data[at]) >= 0 && ++at == text.size)
            return refuse(L, "hex", at - 1, "ends in the middle of a byte");
        else if (size == 0)
            return refuse(L, "hex", at, "is not hexadecimal");
        at += size;
    }
    luaL_pushresult(&out);
    return 1;
}

const luaL_Reg neap_hex_functions[] = {{"encode", hex_encode}, {"decode", hex_decode}, {NULL, NULL}};

static int url_encode(lua_State *L)
{
    neap_bytes text = neap_check_bytes(L, 1);
    bool is_form = read_flag(L, "form");
    luaL_Buffer out;
    luaL_pushresultsize(&out,
                        neap_text_percent_encode(luaL_buffinitsize(L, &out, 3 * text.size), text, is_form));
    return 1;
}

static int url_decode(lua_State *L)
{
    neap_bytes text = neap_check_bytes(L, 1);
    bool is_form = read_flag(L, "form");
    luaL_Buffer out;
    luaL_buffinitsize(L, &out, text.size);
    for (size_t at = 0; at < text.size; at++) {
        int byte = is_form && text.data[at] == '+' ? ' ' : text.data[at];
        if (byte == '%') {
            if ((byte = read_byte(text.data + at + 1)) < 0)
                return refuse(L, "url", at, "has a '%' without two hexadecimal digits");
            at += 2;
        }
        luaL_addchar(&out, (char)byte);
    }
    luaL_pushresult(&out);
    return 1;
}

const luaL_Reg neap_url_functions[] = {{"encode", url_encode}, {"decode", url_decode}, {NULL, NULL}};
