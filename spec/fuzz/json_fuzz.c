/* The JSON codec, and the validator that the file formats use, which must accept the same texts. */
#include "codecs.h"
#include "neap/json_text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    neap_bytes text = {(const char *)data, size}, extent;
    bool decoded = check_codec(neap_json_encode, neap_json_decode, text);

    neap_json_cursor cursor = neap_json_cursor_of(text);
    if (size >= 3 && memcmp(data, "\xEF\xBB\xBF", 3) == 0)
        cursor.at += 3;
    require(decoded == (neap_json_skip_value(&cursor, &extent) && neap_json_peek(&cursor) < 0));
    return 0;
}
