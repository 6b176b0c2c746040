/* neap.hash, on OpenSSL and xxHash. */
#include <openssl/err.h>
#include <openssl/hmac.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "binding.h"

static int refuse(lua_State *L, const char *name)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return luaL_error(L, "OpenSSL cannot compute %s: %s", name, reason ? reason : "it gives no reason");
}

/* `algorithm` is kept, since looking it up takes longer than hashing a short text. */
static int digest(lua_State *L, const char *name, EVP_MD **algorithm)
{
    neap_bytes text = neap_check_bytes(L, 1);
    if (!*algorithm)
        *algorithm = EVP_MD_fetch(NULL, name, NULL);
    unsigned char result[EVP_MAX_MD_SIZE];
    unsigned size;
    if (!*algorithm || !EVP_Digest(text.data, text.size, result, &size, *algorithm, NULL))
        return refuse(L, name);
    neap_hex_push(L, result, size);
    return 1;
}

static int sha256(lua_State *L)
{
    static EVP_MD *algorithm;
    return digest(L, "SHA256", &algorithm);
}

static int md5(lua_State *L)
{
    static EVP_MD *algorithm;
    return digest(L, "MD5", &algorithm);
}

static int hmac_sha256(lua_State *L)
{
    neap_bytes key = neap_check_bytes(L, 1), text = neap_check_bytes(L, 2);
    luaL_argcheck(L, key.size <= INT_MAX, 1, "the key is too long");
    unsigned char result[EVP_MAX_MD_SIZE];
    unsigned size;
    if (!HMAC(EVP_sha256(), key.data, (int)key.size, (const unsigned char *)text.data, text.size, result,
              &size))
        return refuse(L, "HMAC-SHA256");
    neap_hex_push(L, result, size);
    return 1;
}

static int xxh3(lua_State *L)
{
    neap_bytes text = neap_check_bytes(L, 1);
    XXH64_canonical_t result;
    XXH64_canonicalFromHash(&result, XXH3_64bits(text.data, text.size));
    neap_hex_push(L, result.digest, sizeof result.digest);
    return 1;
}

const luaL_Reg neap_hash_functions[] = {
    {"sha256", sha256}, {"md5", md5}, {"hmac_sha256", hmac_sha256}, {"xxh3", xxh3}, {NULL, NULL}};
