/* Gives one spelling to all the keys that are equal as values, so that they can be compared as bytes. A
 * table's local copy stores this spelling. */
#ifndef NEAP_CANONICAL_KEY_H
#define NEAP_CANONICAL_KEY_H

#include "neap/bytes.h"

/* These replace the contents of `room`, and give them. A key that is malformed is given back as it is. */

/* No white space, members in order of name, the fewest escapes, and numbers with no needless zeros. */
neap_bytes neap_canonical_json(neap_bytes key, neap_buffer *room);
/* The shortest form of each item, whole floats as integers, and a map's entries in order of key. */
neap_bytes neap_canonical_msgpack(neap_bytes key, neap_buffer *room);

/* The JSON in the key of a Debezium change event, without its schema wrapper. `as_text` gives a key of one
 * column as that column's text, and one of several in its canonical spelling. The result may also be a part
 * of `key`, and is nil if the wrapper holds null. */
neap_bytes neap_debezium_key(neap_bytes key, bool as_text, neap_buffer *room);

#endif
