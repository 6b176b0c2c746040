#include "branches.h"

#include "notes.h"

static int keep_notes(neap_compiled *compiled, lua_State *L, int type)
{
    neap_notes_push(compiled->codecs, L, "a", type);
    return neap_compiled_keep(compiled, L);
}

avro_notes neap_avro_keep_words(neap_compiled *compiled, lua_State *L, const neap_avro_schema *schema)
{
    for (size_t i = 0; i < schema->words.count; i++)
        neap_compiled_keep_name(compiled, L, schema->words.names[i]);
    int of_tables = keep_notes(compiled, L, LUA_TSTRING);
    return (avro_notes){of_tables, keep_notes(compiled, L, LUA_TTABLE)};
}

/* Pops the note. */
static void set_note(lua_State *L, int kept, int slot, int table)
{
    lua_rawgeti(L, kept, slot);
    lua_pushvalue(L, table);
    lua_rotate(L, -3, -1);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void neap_avro_note_table(lua_State *L, int kept, avro_notes notes, int label)
{
    lua_rawgeti(L, kept, label);
    set_note(L, kept, notes.of_tables, lua_gettop(L) - 1);
}

void neap_avro_note_member(lua_State *L, int kept, avro_notes notes, int table, int label)
{
    if (!neap_avro_push_note(L, kept, notes.of_members, table)) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_pushvalue(L, -1);
        set_note(L, kept, notes.of_members, table);
    }
    lua_insert(L, -2);
    lua_rawgeti(L, kept, label);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

bool neap_avro_push_note(lua_State *L, int kept, int slot, int table)
{
    lua_rawgeti(L, kept, slot);
    lua_pushvalue(L, table);
    bool has_note = lua_rawget(L, -2) != LUA_TNIL;
    lua_replace(L, -2);
    return has_note;
}
