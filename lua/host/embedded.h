/* The modules under lua/neap/, which the build turns into a C file. */
#ifndef NEAP_LUA_EMBEDDED_H
#define NEAP_LUA_EMBEDDED_H

#include "neap/bytes.h"

typedef struct {
    const char *name; /* "neap.streams"; NULL ends the list. */
    const char *chunk_name;
    const unsigned char *source;
    size_t size;
    neap_buffer *compiled; /* Empty until the module is first loaded. */
} neap_embedded;

extern const neap_embedded neap_embedded_modules[];

#endif
