/* Which of its rivals a decoded value was, so that it is written as that again: Lua has one kind of table for
 * all records, and one kind of string for an enum and for bytes.
 *
 * The annotations are of two kinds, and only unions that have rivals use them. A table's
 * annotation follows it wherever it goes. Another value's annotation is by the table that it was decoded
 * into, and its key. */
#ifndef NEAP_AVRO_BRANCHES_H
#define NEAP_AVRO_BRANCHES_H

#include "compiled.h"
#include "neap/avro.h"

/* The slots of those tables among the kept values. */
typedef struct {
    int of_tables, of_members;
} avro_annotations;

/* Keeps the schema's words, each in the slot of its place, and then the two tables. May raise. */
avro_annotations neap_avro_keep_words(neap_compiled *compiled, lua_State *L, const neap_avro_schema *schema);

/* `kept` and `table` are absolute indexes, and `label` is a slot. These two may raise. The first is for the
 * table on top of the stack. The second pops the member's key. */
void neap_avro_annotate_table(lua_State *L, int kept, avro_annotations annotations, int label);
void neap_avro_annotate_member(lua_State *L, int kept, avro_annotations annotations, int table, int label);

/* Pushes what one of the two has for a table: its label, or its members' labels by key. False if that is nil.
 */
bool neap_avro_push_annotation(lua_State *L, int kept, int slot, int table);

#endif
