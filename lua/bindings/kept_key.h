/* Kafka partitions and compacts by bytes, so a key that a script passes on keeps those that its producer gave
 * it. */
#ifndef NEAP_LUA_KEPT_KEY_H
#define NEAP_LUA_KEPT_KEY_H

#include "bindings.h"

/* The bytes to send for the key at the absolute index `key`: those of `cause`, which may be NULL, if they
 * mean the same to the output's serde, and else `encoded`. A repartition's are always `encoded`, since equal
 * keys must meet there. Runs a module's serde, which may raise. */
neap_bytes neap_key_as_received(lua_State *L, const neap_record *cause, const neap_stream *output,
                                const char *topic, int key, neap_bytes encoded);

#endif
