/* Which of its rivals a decoded value was, so that it is written as that again: Lua has one kind of table for
 * all records, and one kind of string for an enum and for bytes.
 *
 * The annotations are of two kinds, and only unions that have rivals use them. A table's
 * annotation follows it wherever it goes. Another value's annotation is by the table that it was decoded
 * into, and its key. */
#ifndef NEAP_AVRO_BRANCHES_H
#define NEAP_AVRO_BRANCHES_H

#include "decoding.h"
#include "neap/avro.h"

/* The slots of those tables among the kept values. For a table, the first has its label, and the second its
 * members' labels by key. */
typedef struct {
    int of_tables, of_members;
} avro_annotations;

/* Keeps the schema's words, each in the slot of its place, and then the two tables. May raise. */
avro_annotations neap_avro_keep_words(neap_compiled *compiled, lua_State *L, const neap_avro_schema *schema);

/* `table` is an absolute index, and `label` is a slot. These two may raise. The first is for the table on top
 * of the stack. The second pops the member's key. */
void neap_avro_annotate_table(neap_decoding *in, avro_annotations annotations, int label);
void neap_avro_annotate_member(neap_decoding *in, avro_annotations annotations, int table, int label);

#endif
