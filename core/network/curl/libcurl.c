#include "libcurl.h"

#include "neap/library.h"

#define BIND(name) .name = curl_##name,

NEAP_LIBRARY_EXPORT const neap_libcurl neap_curl_library = {NEAP_CURL_FUNCTIONS(BIND)};
