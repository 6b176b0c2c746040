#include "value.h"

bool neap_value_check(neap_bytes value, neap_error *error)
{
    int version = value.size ? (unsigned char)value.data[0] & ~NEAP_VALUE_TIMED : 0;
    if (version > NEAP_VALUE_VERSION)
        return neap_fail(error,
                         "a value has format version %d, and this Neap reads up to %d: a newer Neap or "
                         "another program wrote it; upgrade Neap, or start afresh with a new job.id",
                         version, NEAP_VALUE_VERSION);
    if (version == 0 || (neap_value_is_timed(value) && value.size < NEAP_VALUE_HEAD_LIMIT))
        return neap_fail(error,
                         "a value is malformed, so Neap did not write it; start afresh with a new job.id");
    return true;
}
