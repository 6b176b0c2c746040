#include "branches.h"

avro_annotations neap_avro_keep_words(neap_compiled *compiled, lua_State *L, const neap_avro_schema *schema)
{
    for (size_t i = 0; i < schema->words.count; i++)
        neap_compiled_keep_name(compiled, L, schema->words.names[i]);
    avro_annotations slots;
    slots.of_tables = neap_compiled_keep_annotations(compiled, L, NEAP_TYPE_ANNOTATION, LUA_TSTRING);
    slots.of_members = neap_compiled_keep_annotations(compiled, L, NEAP_TYPE_ANNOTATION, LUA_TTABLE);
    return slots;
}

void neap_avro_annotate_table(neap_decoding *in, avro_annotations annotations, int label)
{
    lua_rawgeti(in->L, in->kept, label);
    neap_decoding_annotate(in, annotations.of_tables, lua_gettop(in->L) - 1);
}

void neap_avro_annotate_member(neap_decoding *in, avro_annotations annotations, int table, int label)
{
    lua_State *L = in->L;
    if (neap_push_annotation(L, in->kept, annotations.of_members, table) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_pushvalue(L, -1);
        neap_decoding_annotate(in, annotations.of_members, table);
    }
    lua_insert(L, -2);
    lua_rawgeti(L, in->kept, label);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}
