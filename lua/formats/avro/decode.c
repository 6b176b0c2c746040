#include "decode.h"

#include <limits.h>

#include "branches.h"
#include "logical.h"

typedef struct {
    neap_compiled compiled;
    avro_notes notes;
    const neap_avro_step *first;
} avro_decoder;

typedef struct {
    avro_input in;
    avro_notes notes;
    int label; /* Of the value that was just read, if it has rivals and is no table. Otherwise 0. */
} reading;

static bool read_other(reading *self, const neap_avro_step *step);

/* What most fields are, with no call. */
__attribute__((always_inline)) static inline bool read_value(reading *self, const neap_avro_step *step)
{
    avro_input *in = &self->in;
    int64_t integer;
    neap_bytes text;
    if (step->action == NEAP_AVRO_READ_UNION) {
        if (!avro_take_index(in, step->writer, &integer))
            return false;
        step = step->branches[integer];
    }
    if (step->action == NEAP_AVRO_READ_STRING) {
        if (!avro_take_string(in, &text))
            return false;
        lua_pushlstring(in->bytes.L, text.data, text.size);
    } else if (step->action == NEAP_AVRO_READ_INTEGER) {
        if (!avro_take_integer(in, step->writer->kind, &integer))
            return false;
        lua_pushinteger(in->bytes.L, integer);
    } else {
        return read_other(self, step);
    }
    return true;
}

static bool read_any(reading *self, const neap_avro_step *step)
{
    return read_value(self, step);
}

/* The stack ends with a table, a key and the value that was just read. */
__attribute__((noinline)) static void note_member(reading *self)
{
    lua_State *L = self->in.bytes.L;
    int table = lua_gettop(L) - 2;
    lua_pushvalue(L, -2);
    neap_avro_note_member(L, self->in.bytes.kept, self->notes, table, self->label);
    self->label = 0;
}

static inline void set_member(reading *self)
{
    if (self->label)
        note_member(self);
    lua_rawset(self->in.bytes.L, -3);
}

/* From its bytes each time, so that no two records share a table. */
static bool read_default(reading *self, const neap_avro_member *member)
{
    neap_decoding *bytes = &self->in.bytes;
    neap_bytes value = member->field->default_value;
    const char *at = bytes->at, *end = bytes->end;
    bytes->at = value.data;
    bytes->end = value.data + value.size;
    bool is_read = avro_count_values(&self->in, value.size / AVRO_VALUES_PER_BYTE) && read_any(self, member->step);
    bytes->at = at;
    bytes->end = end;
    return is_read;
}

static bool read_record(reading *self, const neap_avro_step *step)
{
    avro_input *in = &self->in;
    lua_State *L = in->bytes.L;
    if (!avro_count_values(in, step->member_count + 1))
        return false;
    lua_createtable(L, 0, (int)step->reader->count);
    const neap_avro_member *member = step->members, *defaults = member + step->writer->count;
    for (const neap_avro_member *end = member + step->member_count; member < end; member++) {
        bool is_read;
        if (member->step) {
            lua_rawgeti(L, in->bytes.kept, member->word);
            is_read = member < defaults ? read_value(self, member->step) : read_default(self, member);
            if (is_read)
                set_member(self);
        } else {
            is_read = neap_avro_skip(in, member->field->type);
        }
        if (!is_read)
            return neap_path_add_name(in->bytes.codecs, neap_bytes_of(member->field->name));
    }
    return true;
}

/* In an array or a map, nil would lose the item. */
static bool read_item(reading *self, const neap_avro_step *step)
{
    lua_State *L = self->in.bytes.L;
    if (!read_value(self, step))
        return false;
    if ((step->action == NEAP_AVRO_READ_UNION || step->action == NEAP_AVRO_READ_NULL) && lua_isnil(L, -1)) {
        lua_pop(L, 1);
        neap_codecs_push_null(self->in.bytes.codecs, L);
    }
    return true;
}

static bool read_element(reading *self, const neap_avro_step *step, lua_Integer position)
{
    lua_State *L = self->in.bytes.L;
    if (!read_item(self, step))
        return neap_path_add(self->in.bytes.codecs, "[" LUA_INTEGER_FMT "]", position);
    if (self->label) {
        lua_pushinteger(L, position);
        lua_insert(L, -2);
        set_member(self);
    } else {
        lua_rawseti(L, -2, position);
    }
    return true;
}

static bool read_entry(reading *self, const neap_avro_step *step)
{
    neap_bytes key;
    if (!avro_take_string(&self->in, &key))
        return false;
    lua_pushlstring(self->in.bytes.L, key.data, key.size);
    if (!read_item(self, step))
        return neap_path_add_name(self->in.bytes.codecs, key);
    set_member(self);
    return true;
}

static bool read_items(reading *self, const neap_avro_step *step)
{
    avro_input *in = &self->in;
    bool is_array = step->action == NEAP_AVRO_READ_ARRAY;
    avro_block block = {0};
    if (!neap_avro_take_block(in, step->writer, &block))
        return false;
    int room = block.count < INT_MAX ? (int)block.count : 0;
    lua_createtable(in->bytes.L, is_array ? room : 0, is_array ? 0 : room);
    if (is_array)
        neap_codecs_mark_array(in->bytes.codecs, in->bytes.L);
    for (lua_Integer position = 1; block.count > 0;) {
        for (size_t i = 0; i < block.count; i++)
            if (!(is_array ? read_element(self, step->inner, position++) : read_entry(self, step->inner)))
                return false;
        if (!neap_avro_take_block(in, step->writer, &block))
            return false;
    }
    return true;
}

static bool read_symbol(avro_input *in, const neap_avro_step *step)
{
    int64_t index;
    if (!avro_take_index(in, step->writer, &index))
        return false;
    if (!step->words[index])
        return neap_decoding_refuse(&in->bytes, "the reader's %s has no symbol %s, and no default",
                                    step->reader->title, step->writer->symbols[index]);
    lua_rawgeti(in->bytes.L, in->bytes.kept, step->words[index]);
    return true;
}

static bool read_rival(reading *self, const neap_avro_step *step)
{
    if (!read_any(self, step))
        return false;
    if (step->reader->family == NEAP_AVRO_FAMILY_OBJECT)
        neap_avro_note_table(self->in.bytes.L, self->in.bytes.kept, self->notes, step->reader->label);
    else
        self->label = step->reader->label;
    return true;
}

static bool read_other(reading *self, const neap_avro_step *step)
{
    avro_input *in = &self->in;
    lua_State *L = in->bytes.L;
    neap_bytes bytes;
    int64_t integer;
    switch (step->action) {
    case NEAP_AVRO_READ_NULL:
        lua_pushnil(L);
        return true;
    case NEAP_AVRO_READ_BOOLEAN:
        if (!neap_take_bytes(&in->bytes, 1, &bytes))
            return false;
        lua_pushboolean(L, *bytes.data);
        return (unsigned char)*bytes.data <= 1 || neap_decoding_refuse(&in->bytes, "a boolean is neither 0 nor 1");
    case NEAP_AVRO_READ_INTEGER_AS_DOUBLE:
        if (!avro_take_integer(in, step->writer->kind, &integer))
            return false;
        lua_pushnumber(L, (double)integer);
        return true;
    case NEAP_AVRO_READ_FLOAT:
        if (!neap_take_bytes(&in->bytes, sizeof(float), &bytes))
            return false;
        lua_pushnumber(L, (neap_float_bits){.bits = neap_fixed32_read(bytes.data)}.number);
        return true;
    case NEAP_AVRO_READ_DOUBLE:
        if (!neap_take_bytes(&in->bytes, sizeof(double), &bytes))
            return false;
        lua_pushnumber(L, (neap_double_bits){.bits = neap_fixed64_read(bytes.data)}.number);
        return true;
    case NEAP_AVRO_READ_BYTES:
        if (!avro_take_bytes(in, step->writer, &bytes))
            return false;
        lua_pushlstring(L, bytes.data, bytes.size);
        return true;
    case NEAP_AVRO_READ_TIME_IN_OTHER_UNIT:
        return neap_avro_read_time(in, step);
    case NEAP_AVRO_READ_DECIMAL:
        return neap_avro_read_decimal(in, step);
    case NEAP_AVRO_READ_UUID:
        return neap_avro_read_uuid(in);
    case NEAP_AVRO_READ_DURATION:
        return neap_avro_read_duration(in, step->reader);
    case NEAP_AVRO_READ_ENUM:
        return read_symbol(in, step);
    case NEAP_AVRO_READ_RIVAL:
        return read_rival(self, step->inner);
    case NEAP_AVRO_READ_RECORD:
    case NEAP_AVRO_READ_ARRAY:
    case NEAP_AVRO_READ_MAP:
        if (!neap_decoding_descend(&in->bytes) || !(step->members ? read_record(self, step) : read_items(self, step)))
            return false;
        in->bytes.depth--;
        return true;
    default:
        return neap_decoding_refuse(&in->bytes, "%s", step->problem);
    }
}

void *neap_avro_push_decoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *writer,
                             const neap_schema_type *reader, neap_error *error)
{
    avro_decoder *self = neap_compiled_push(codecs, L, sizeof *self);
    neap_avro_resolution resolution;
    if (!neap_avro_resolve((const neap_avro_type *)writer, (const neap_avro_type *)reader, &self->compiled.arena,
                           &resolution, error)) {
        neap_arena_free(&self->compiled.arena);
        lua_pop(L, 1);
        return NULL;
    }
    self->first = resolution.first;
    self->notes = neap_avro_keep_words(&self->compiled, L, neap_avro_schema_of(reader));
    return self;
}

bool neap_avro_decode(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error)
{
    const avro_decoder *compiled = decoder;
    reading self = {{neap_decoding_begin(&compiled->compiled, L, bytes, error),
                     AVRO_FREE_VALUES + AVRO_VALUES_PER_BYTE * (uint64_t)bytes.size},
                    compiled->notes,
                    0};
    neap_decoding *in = &self.in.bytes;
    bool decoded = read_any(&self, compiled->first) &&
                   (in->at == in->end || neap_decoding_refuse(in, "the record goes on after its value; it may "
                                                                  "have been written with another schema"));
    return neap_decoding_end(in, decoded, "Avro");
}
