/* The MessagePack codec. */
#include "codecs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_codec(neap_msgpack_encode, neap_msgpack_decode, (neap_bytes){(const char *)data, size});
    return 0;
}
