/* The modules under lua/neap/, which the build puts inside both products. */
#ifndef NEAP_LUA_EMBEDDED_H
#define NEAP_LUA_EMBEDDED_H

#include "neap/embedded.h"

/* By their paths under lua/, such as "neap/streams/init.lua". */
extern const neap_embedded_file neap_embedded_modules[];

#endif
