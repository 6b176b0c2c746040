/* Kafka partitions and compacts by bytes, so a key that a script passes on keeps those that its producer gave
 * it. `key` is an absolute index. Both functions run a module's serde, which may raise. */
#ifndef NEAP_LUA_KEPT_KEY_H
#define NEAP_LUA_KEPT_KEY_H

#include "serde.h"

/* The bytes to send: those of the message in hand if they mean the same to the output's serde, and else
 * `encoded`. A repartition's are always `encoded`, since equal keys must meet there. */
neap_bytes neap_key_as_received(lua_State *L, neap_lua_serde *serde, const neap_serde_record *sent, int key,
                                neap_bytes encoded);
/* Whether it equals the key of a message. */
bool neap_key_is_of(lua_State *L, const neap_record *cause, int key);

#endif
