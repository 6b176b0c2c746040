/* What a decoded table cannot show, such as Protobuf's unknown fields, is an annotation: it is kept beside
 * the table, in a weak one, for when that is encoded again. Annotations are plain data. Stores and
 * repartitions carry them, so their names and their contents are a stored format, and whoever reads one must
 * not trust it. */
#ifndef NEAP_CODECS_ANNOTATIONS_H
#define NEAP_CODECS_ANNOTATIONS_H

#include "shared.h"

/* As a string, the full name of a table's type, or "map". */
#define NEAP_TYPE_ANNOTATION "a"

/* Pushes the weak table of the annotations with this name, which are all of this Lua type. May raise. */
void neap_annotations_push(neap_codecs *codecs, lua_State *L, const char *name, int type);
/* For whoever adds an annotation. Until then, encoders do not look for any. */
static inline void neap_annotations_mark_used(neap_codecs *codecs)
{
    codecs->has_annotations = true;
}

/* Pushes the name and the value of a table's next annotation, in order of name. `at` starts at 0. It pushes
 * nothing if none is left, and never raises. */
bool neap_annotations_next(const neap_codecs *codecs, lua_State *L, int table, lua_Integer *at);
/* Gives the table at `table` the annotation whose name and value are at `name` and above it. May raise. */
void neap_annotations_restore(neap_codecs *codecs, lua_State *L, int table, int name);

#endif
