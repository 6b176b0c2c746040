#include "decode.h"

#include <limits.h>

#include "branches.h"
#include "fit.h"
#include "logical.h"
#include "text_cache.h"

typedef struct {
    neap_compiled compiled;
    avro_annotations annotations;
    const neap_avro_step *first;
    neap_text_cache *texts;
    int *sizes; /* For each record, by its number: how many of its fields have lately not been null. */
} avro_decoder;

typedef struct {
    avro_input in;
    const avro_decoder *decoder;
    bool is_for_json;
    int field; /* The slot of the name of the last one. */
    int label; /* Of the value that was just read, if it has rivals and is no table. Otherwise 0. */
} reading;

static bool read_other(reading *self, const neap_avro_step *step);

/* Goes on to the branch that the writer took, if it had a union. */
static inline bool take_branch(avro_input *in, const neap_avro_step **step)
{
    int64_t index;
    if ((*step)->action != NEAP_AVRO_READ_UNION)
        return true;
    if (!avro_take_index(in, (*step)->writer, &index))
        return false;
    *step = (*step)->branches[index];
    return true;
}

/* What most fields are, with no call. */
__attribute__((always_inline)) static inline bool read_branch(reading *self, const neap_avro_step *step)
{
    avro_input *in = &self->in;
    int64_t integer;
    lua_State *L = in->bytes.L;
    neap_bytes bytes;
    switch (step->action) {
    case NEAP_AVRO_READ_STRING:
        return avro_take_bytes(in, NULL, &bytes) &&
               (neap_text_cache_push(self->decoder->texts, L, in->bytes.kept, self->field, bytes) ||
                neap_decoding_refuse_text(&in->bytes, bytes));
    case NEAP_AVRO_READ_INTEGER:
        if (!avro_take_integer(in, step->writer->kind, &integer))
            return false;
        lua_pushinteger(L, integer);
        return true;
    case NEAP_AVRO_READ_BOOLEAN:
        if (!neap_take_bytes(&in->bytes, 1, &bytes))
            return false;
        lua_pushboolean(L, *bytes.data);
        return (unsigned char)*bytes.data <= 1 ||
               neap_decoding_refuse(&in->bytes, "a boolean is neither 0 nor 1");
    case NEAP_AVRO_READ_DOUBLE:
        if (!neap_take_bytes(&in->bytes, sizeof(double), &bytes))
            return false;
        lua_pushnumber(L, (neap_double_bits){.bits = neap_fixed64_read(bytes.data)}.number);
        return true;
    default:
        return read_other(self, step);
    }
}

static bool read_value(reading *self, const neap_avro_step *step)
{
    return take_branch(&self->in, &step) && read_branch(self, step);
}

/* The stack ends with a key and the value that was just read. */
static void annotate_member(reading *self, int table)
{
    lua_State *L = self->in.bytes.L;
    table = lua_absindex(L, table);
    lua_pushvalue(L, -2);
    neap_avro_annotate_member(&self->in.bytes, self->decoder->annotations, table, self->label);
    self->label = 0;
}

/* From its bytes each time, so that no two records share a table. */
static bool read_default(reading *self, const neap_avro_member *member)
{
    neap_decoding *bytes = &self->in.bytes;
    neap_bytes value = member->field->default_value;
    const char *at = bytes->at, *end = bytes->end;
    bytes->at = value.data;
    bytes->end = value.data + value.size;
    bool is_read =
        avro_count_values(&self->in, value.size / AVRO_VALUES_PER_BYTE) && read_value(self, member->step);
    bytes->at = at;
    bytes->end = end;
    return is_read;
}

/* An input that lacks the field would have its default. */
__attribute__((cold)) static void spell_null(avro_input *in, const neap_avro_member *member)
{
    const neap_avro_field *field = member->field;
    char null[NEAP_VARINT_BYTES];
    size_t size = neap_varint_write(null, neap_zigzag(field->type->null_branch));
    if (!field->default_value.size || neap_bytes_equal(field->default_value, (neap_bytes){null, size}))
        return;
    lua_rawgeti(in->bytes.L, in->bytes.kept, member->word);
    neap_codecs_push_null(in->bytes.codecs, in->bytes.L);
    lua_rawset(in->bytes.L, -3);
}

static bool read_record(reading *self, const neap_avro_step *step)
{
    avro_input *in = &self->in;
    lua_State *L = in->bytes.L;
    if (!avro_count_values(in, step->member_count + 1))
        return false;
    int *size = &self->decoder->sizes[step->reader->number];
    lua_createtable(L, 0, *size);
    int count = 0;
    const neap_avro_member *member = step->members, *defaults = member + step->writer->count,
                           *end = member + step->member_count;
    for (; member < end; member++) {
        const neap_avro_step *branch = member->step;
        if (!(branch ? member >= defaults || take_branch(in, &branch)
                     : neap_avro_skip(in, member->field->type)))
            break;
        if (!branch || branch->action == NEAP_AVRO_READ_NULL) {
            if (self->is_for_json && branch)
                spell_null(in, member);
            continue;
        }
        lua_rawgeti(L, in->bytes.kept, self->field = member->word);
        if (!(member < defaults ? read_branch(self, branch) : read_default(self, member)))
            break;
        count++;
        if (self->label)
            annotate_member(self, -3);
        lua_rawset(L, -3);
    }
    if (member < end)
        return neap_path_add_field(in->bytes.codecs, member->field->name);
    *size = count < *size ? *size - 1 : count;
    return true;
}

/* In an array or a map, nil would lose the item. */
__attribute__((always_inline)) static inline bool read_item(reading *self, const neap_avro_step *step)
{
    if (!take_branch(&self->in, &step))
        return false;
    if (step->action != NEAP_AVRO_READ_NULL)
        return read_branch(self, step);
    neap_codecs_push_null(self->in.bytes.codecs, self->in.bytes.L);
    return true;
}

static bool read_element(reading *self, const neap_avro_step *step, lua_Integer position)
{
    lua_State *L = self->in.bytes.L;
    if (!read_item(self, step))
        return neap_path_add_item(self->in.bytes.codecs, position);
    if (self->label) {
        lua_pushinteger(L, position);
        lua_insert(L, -2);
        annotate_member(self, -3);
        lua_remove(L, -2);
    }
    lua_rawseti(L, -2, position);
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
    if (self->label)
        annotate_member(self, -3);
    lua_rawset(self->in.bytes.L, -3);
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
        return neap_decoding_refuse(
            &in->bytes, "the reader's %s %s, and no default", step->reader->title,
            neap_codecs_quote(in->bytes.codecs, "has no symbol ", "%s", step->writer->symbols[index]));
    lua_rawgeti(in->bytes.L, in->bytes.kept, step->words[index]);
    return true;
}

/* Puts the table under its branch's name, unless its keys alone lead to that branch. */
__attribute__((cold)) static void spell_branch(neap_decoding *in, const neap_avro_type *type,
                                               const neap_avro_type *branch)
{
    neap_encoding judge = {.L = in->L, .codecs = in->codecs, .kept = in->kept};
    avro_candidate value = {.index = lua_gettop(in->L)};
    avro_fit best = neap_avro_next_fit(&judge, type, &value, 0);
    if (best != AVRO_NO_FIT && type->branches[avro_branch_of(best)] == branch &&
        !neap_avro_fits_equally(type, best, neap_avro_next_fit(&judge, type, &value, best)))
        return;
    lua_createtable(in->L, 0, 1);
    lua_insert(in->L, -2);
    lua_setfield(in->L, -2, neap_avro_label_of(branch));
}

static bool read_rival(reading *self, const neap_avro_step *step)
{
    neap_decoding *in = &self->in.bytes;
    const neap_avro_type *branch = step->inner->reader;
    if (!read_value(self, step->inner))
        return false;
    if (branch->family != NEAP_AVRO_FAMILY_OBJECT) {
        self->label = branch->label;
        return true;
    }
    neap_avro_annotate_table(in, self->decoder->annotations, branch->label);
    if (self->is_for_json)
        spell_branch(in, step->reader, branch);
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
        return read_rival(self, step);
    case NEAP_AVRO_READ_RECORD:
    case NEAP_AVRO_READ_ARRAY:
    case NEAP_AVRO_READ_MAP:
        if (!neap_decoding_descend(&in->bytes) ||
            !(step->members ? read_record(self, step) : read_items(self, step)))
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
    if (!neap_avro_resolve((const neap_avro_type *)writer, (const neap_avro_type *)reader,
                           &self->compiled.arena, &resolution, error)) {
        neap_arena_free(&self->compiled.arena);
        lua_pop(L, 1);
        return NULL;
    }
    self->first = resolution.first;
    self->annotations = neap_avro_keep_words(&self->compiled, L, neap_avro_schema_of(reader));
    self->sizes =
        neap_compiled_alloc(&self->compiled, neap_avro_schema_of(reader)->type_count, sizeof *self->sizes);
    self->texts = neap_text_cache_create(&self->compiled, L);
    return self;
}

static bool decode(void *decoder, lua_State *L, neap_bytes bytes, bool is_for_json, neap_error *error)
{
    const avro_decoder *compiled = decoder;
    if (!neap_compiled_is_usable(&compiled->compiled, error))
        return false;
    reading self = {{neap_decoding_begin(&compiled->compiled, L, bytes, error),
                     AVRO_FREE_VALUES + AVRO_VALUES_PER_BYTE * (uint64_t)bytes.size},
                    compiled,
                    is_for_json,
                    0,
                    0};
    neap_decoding *in = &self.in.bytes;
    bool decoded =
        read_value(&self, compiled->first) &&
        (in->at == in->end || neap_decoding_refuse(in, "the record goes on after its value; it may "
                                                       "have been written with another schema"));
    return neap_decoding_end(in, decoded, "Avro");
}

bool neap_avro_decode(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error)
{
    return decode(decoder, L, bytes, false, error);
}

bool neap_avro_decode_for_json(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error)
{
    return decode(decoder, L, bytes, true, error);
}
