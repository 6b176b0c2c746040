#include "neap/library.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "neap/bytes.h"

const void *neap_library_load(const char *name, neap_error *error)
{
    char *file = neap_format("libneap-%s.so", name), *symbol = neap_format("neap_%s_library", name);
    void *handle = dlopen(file, RTLD_NOW);
    const void *library = handle ? dlsym(handle, symbol) : NULL;
    if (!library)
        neap_error_set(error, "cannot load a part of Neap: %s", dlerror());
    free(file);
    free(symbol);
    return library;
}
