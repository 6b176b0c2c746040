/* `neap.decimal` in Lua: a userdata that holds the text of a JSON number, and never changes. Those with the
 * same text are one object, so that they can be keys of a table. All that takes a Lua state may raise. */
#ifndef NEAP_CODECS_DECIMAL_H
#define NEAP_CODECS_DECIMAL_H

#include "decimal_math.h"
#include "shared.h"

/* Pushes the decimals' metatable. */
void neap_decimal_push_metatable(lua_State *L, neap_codecs *codecs);

/* `text` is a JSON number, and may be in the scratch buffer. */
void neap_decimal_push(neap_codecs *codecs, lua_State *L, neap_bytes text);
/* The same, but as an integer if it is written as one that Lua can hold. */
void neap_decimal_push_whole(neap_codecs *codecs, lua_State *L, neap_bytes text);

/* The quotient, in the scratch buffer. */
neap_bytes neap_decimal_quotient(neap_codecs *codecs, lua_State *L, neap_bytes a, neap_bytes b, int places,
                                 neap_rounding rounding);

#endif
