/* The messages that stand for something simpler, from Lua values. */
#include "decimal_math.h"
#include "float_text.h"
#include "writing.h"

static void write_unless_zero(writing *self, uint32_t number, int64_t integer)
{
    if (integer == 0)
        return;
    write_tag(self, number, WIRE_VARINT);
    neap_varint_append(self->to.out, (uint64_t)integer);
}

static bool write_time(writing *self, const message_plan *plan, int index)
{
    int64_t ms;
    if (!neap_value_to_integer(&self->to, index, least_ms(plan), most_ms(plan), "whole milliseconds", &ms))
        return false;
    int64_t seconds = ms / 1000, nanos = ms % 1000 * NANOS_PER_MS + fraction_nanos(self->fraction, ms);
    normalize_time(plan, &seconds, &nanos);
    write_unless_zero(self, 1, seconds);
    write_unless_zero(self, 2, nanos);
    return true;
}

static bool write_decimal(writing *self, const message_plan *plan, int index)
{
    neap_bytes digits;
    if (!neap_value_to_digits(&self->to, index, "a decimal", &digits) ||
        !neap_encoding_has_room(&self->to, digits.size))
        return false;
    if (lua_type(self->to.L, index) == LUA_TNUMBER)
        digits = neap_decimal_trim(digits);
    if (plan->meaning == NEAP_PROTOBUF_GOOGLE_DECIMAL) {
        write_bytes(self, 1, digits);
        return true;
    }
    int64_t scale = neap_decimal_scale(digits), precision = (int64_t)neap_decimal_precision(digits);
    if (scale < INT32_MIN || scale > INT32_MAX || !neap_decimal_fits(digits, NEAP_DECIMAL_DIGITS, scale))
        return neap_encoding_refuse(&self->to, "a decimal may have %d digits, and a scale of 32 bits",
                                    NEAP_DECIMAL_DIGITS);
    size_t start = open_delimited(self, 1);
    neap_decimal_to_unscaled(digits, scale, self->to.out);
    close_delimited(self->to.out, start);
    write_unless_zero(self, 2, precision ? precision : 1);
    write_unless_zero(self, 3, scale);
    return true;
}

/* Plain data has integers that a Value's double would round. */
static bool is_exact(const neap_encoding *to, int index)
{
    int64_t integer;
    lua_Integer back;
    if (lua_type(to->L, index) == LUA_TNUMBER && !lua_isinteger(to->L, index))
        return true;
    if (neap_value_is_whole(to, index, &integer))
        return lua_numbertointeger((double)integer, &back) && back == integer;
    double nearest;
    return neap_float_parse(neap_decimal_text(to->codecs, to->L, index), &nearest);
}

static bool write_any_value(writing *self, const message_plan *plan, int index)
{
    neap_encoding *to = &self->to;
    int type = lua_type(to->L, index), position;
    if (neap_value_is_null(to, index, type)) {
        write_tag(self, 1, WIRE_VARINT);
        neap_varint_append(to->out, 0);
        return true;
    }
    if (type == LUA_TTABLE) {
        bool is_list = lua_rawlen(to->L, index) > 0 ||
                       (neap_codecs_has_metatable(to->L, index, to->codecs->array_metatable) &&
                        neap_table_count(to->L, index) == 0);
        position = is_list ? VALUE_LIST : VALUE_STRUCT;
    } else if (type == LUA_TSTRING || type == LUA_TBOOLEAN) {
        position = type == LUA_TSTRING ? VALUE_STRING : VALUE_BOOL;
    } else if (type == LUA_TNUMBER || neap_decimal_text(to->codecs, to->L, index).data) {
        if (!is_exact(to, index))
            return neap_encoding_mismatch(to, index, "a number that a double can hold");
        position = VALUE_NUMBER;
    } else {
        return neap_encoding_mismatch(to, index, "plain data");
    }
    return neap_protobuf_write_field(self, &plan->fields[position], index);
}

bool neap_protobuf_write_well_known(writing *self, const message_plan *plan, int index)
{
    switch (plan->meaning) {
    case NEAP_PROTOBUF_WRAPPER:
        return neap_protobuf_write_field(self, plan->fields, index);
    case NEAP_PROTOBUF_VALUE:
        return write_any_value(self, plan, index);
    case NEAP_PROTOBUF_TIMESTAMP:
    case NEAP_PROTOBUF_DURATION:
        return write_time(self, plan, index);
    default:
        return write_decimal(self, plan, index);
    }
}
