#include "branches.h"

#include "annotations.h"

static int keep_annotations(neap_compiled *compiled, lua_State *L, int type)
{
    neap_annotations_push(compiled->codecs, L, NEAP_TYPE_ANNOTATION, type);
    return neap_compiled_keep(compiled, L);
}

avro_annotations neap_avro_keep_words(neap_compiled *compiled, lua_State *L, const neap_avro_schema *schema)
{
    for (size_t i = 0; i < schema->words.count; i++)
        neap_compiled_keep_name(compiled, L, schema->words.names[i]);
    int of_tables = keep_annotations(compiled, L, LUA_TSTRING);
    return (avro_annotations){of_tables, keep_annotations(compiled, L, LUA_TTABLE)};
}

/* Pops the annotation. */
static void set_annotation(lua_State *L, int kept, int slot, int table)
{
    lua_rawgeti(L, kept, slot);
    lua_pushvalue(L, table);
    lua_rotate(L, -3, -1);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void neap_avro_annotate_table(lua_State *L, int kept, avro_annotations annotations, int label)
{
    lua_rawgeti(L, kept, label);
    set_annotation(L, kept, annotations.of_tables, lua_gettop(L) - 1);
}

void neap_avro_annotate_member(lua_State *L, int kept, avro_annotations annotations, int table, int label)
{
    if (!neap_avro_push_annotation(L, kept, annotations.of_members, table)) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_pushvalue(L, -1);
        set_annotation(L, kept, annotations.of_members, table);
    }
    lua_insert(L, -2);
    lua_rawgeti(L, kept, label);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

bool neap_avro_push_annotation(lua_State *L, int kept, int slot, int table)
{
    lua_rawgeti(L, kept, slot);
    lua_pushvalue(L, table);
    bool has_annotation = lua_rawget(L, -2) != LUA_TNIL;
    lua_replace(L, -2);
    return has_annotation;
}
