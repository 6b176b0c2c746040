#include "plan.h"

#include "annotating.h"

#define DENSE_NUMBERS_PER_FIELD 4
#define DENSE_NUMBERS 32

typedef struct {
    protobuf_plan *plan;
    lua_State *L;
    message_plan **queue;
    size_t queued;
} compiler;

static void *allocate(compiler *self, size_t count, size_t size)
{
    return neap_compiled_alloc(&self->plan->compiled, count + 1, size);
}

static message_plan *plan_message(compiler *self, const neap_protobuf_message *source)
{
    message_plan **plan = &self->plan->messages[source->index];
    if (!*plan) {
        *plan = self->queue[self->queued++] = neap_compiled_alloc(&self->plan->compiled, 1, sizeof **plan);
        **plan = (message_plan){.field_count = (uint32_t)source->field_count,
                                .oneof_count = (uint32_t)source->oneof_count,
                                .takes_one_pass = source->meaning == NEAP_PROTOBUF_ORDINARY &&
                                                  source->field_count <= ONE_PASS_FIELDS,
                                .meaning = source->meaning,
                                .source = source};
    }
    return *plan;
}

static const enum_plan *plan_enum(compiler *self, const neap_protobuf_enum *source)
{
    neap_compiled *compiled = &self->plan->compiled;
    enum_plan **plan = &self->plan->enums[source->index];
    if (*plan)
        return *plan;
    *plan = neap_compiled_alloc(compiled, 1, sizeof **plan);
    **plan = (enum_plan){source, compiled->kept_count + 1, 0};
    lua_createtable(self->L, 0, (int)source->value_count);
    for (size_t i = 0; i < source->value_count; i++) {
        neap_compiled_keep_name(compiled, self->L, source->values[i].name);
        lua_pushinteger(self->L, source->values[i].number);
        lua_setfield(self->L, -2, source->values[i].name);
    }
    (*plan)->numbers = neap_compiled_keep(compiled, self->L);
    return *plan;
}

int neap_protobuf_enum_position(const enum_plan *plan, int64_t number)
{
    const neap_protobuf_enum_value *values = plan->source->values;
    size_t low = 0, high = plan->source->value_count;
    if ((uint64_t)number < high && values[number].number == number &&
        (!number || values[number - 1].number < number))
        return (int)number;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (values[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low < plan->source->value_count && values[low].number == number ? (int)low : -1;
}

static wire_type wire_type_of(neap_protobuf_kind kind)
{
    switch (kind) {
    case NEAP_PROTOBUF_DOUBLE:
    case NEAP_PROTOBUF_FIXED64:
    case NEAP_PROTOBUF_SFIXED64:
        return WIRE_FIXED64;
    case NEAP_PROTOBUF_FLOAT:
    case NEAP_PROTOBUF_FIXED32:
    case NEAP_PROTOBUF_SFIXED32:
        return WIRE_FIXED32;
    case NEAP_PROTOBUF_STRING:
    case NEAP_PROTOBUF_BYTES:
    case NEAP_PROTOBUF_MESSAGE:
        return WIRE_DELIMITED;
    case NEAP_PROTOBUF_GROUP:
        return WIRE_GROUP;
    default:
        return WIRE_VARINT;
    }
}

/* The names get slots in a row, as neap_table_refuse_unknown needs. */
static void plan_names(compiler *self, message_plan *plan)
{
    while (plan->name_mask < 3 * plan->field_count)
        plan->name_mask = 2 * plan->name_mask + 1;
    plan->by_name = allocate(self, plan->name_mask, sizeof *plan->by_name);
    for (uint32_t i = 0; i < plan->field_count; i++) {
        lua_pushstring(self->L, plan->source->fields[i].name);
        const void *name = lua_topointer(self->L, -1);
        plan->fields[i].name = neap_compiled_keep(&self->plan->compiled, self->L);
        uint32_t at = name_hash(name);
        while (plan->by_name[at & plan->name_mask].name)
            at++;
        plan->by_name[at & plan->name_mask] = (name_entry){name, i};
    }
}

static void plan_one_pass(message_plan *plan)
{
    for (field_plan *field = plan->fields; field < plan->fields + plan->field_count; field++) {
        const field_plan *first = field->oneof ? plan->fields : field;
        while (first->oneof != field->oneof)
            first++;
        field->seen_word = first->position / 64;
        field->seen_bit = UINT64_C(1) << first->position % 64;
        if (field->label != NEAP_PROTOBUF_OPTIONAL)
            plan->never_nil_bits[field->seen_word] |= field->seen_bit;
        if (field->label < NEAP_PROTOBUF_REPEATED)
            field->single_kind = field->kind;
        uint32_t tag = field->number << 3 | (field->is_packed ? WIRE_DELIMITED : field->wire);
        if (tag < NEAP_COUNT(plan->by_tag))
            plan->by_tag[tag] = field;
        plan->takes_one_pass &= field->wire != WIRE_GROUP;
    }
}

static void plan_fields(compiler *self, message_plan *plan)
{
    plan->fields = allocate(self, plan->field_count, sizeof *plan->fields);
    plan->number_limit = DENSE_NUMBERS + DENSE_NUMBERS_PER_FIELD * plan->field_count;
    plan->by_number = (const field_plan **)allocate(self, plan->number_limit, sizeof *plan->by_number);
    plan_names(self, plan);
    for (uint32_t i = 0; i < plan->field_count; i++) {
        const neap_protobuf_field *source = &plan->source->fields[i];
        field_plan *field = &plan->fields[i];
        *field =
            (field_plan){.number = source->number,
                         .position = i,
                         .oneof = source->oneof,
                         .kind = source->kind,
                         .label = source->label,
                         .wire = wire_type_of(source->kind),
                         .name = field->name,
                         .is_packed = source->is_packed,
                         .message = source->message ? plan_message(self, source->message) : NULL,
                         .enumeration = source->enumeration ? plan_enum(self, source->enumeration) : NULL,
                         .source = source};
        if (source->enumeration && source->enumeration->is_closed)
            field->closed_enum = field->enumeration;
        if (is_time(field->message) && field->label < NEAP_PROTOBUF_REPEATED)
            field->fractions = neap_protobuf_keep_fractions(self->plan, self->L, source->name);
        if (field->number < plan->number_limit)
            plan->by_number[field->number] = field;
        plan->never_nil += field->label != NEAP_PROTOBUF_OPTIONAL;
    }
    if (plan->takes_one_pass)
        plan_one_pass(plan);
}

protobuf_plan *neap_protobuf_push_plan(neap_codecs *codecs, lua_State *L, const neap_schema_type *type)
{
    const neap_protobuf_schema *schema = neap_protobuf_schema_of(type);
    protobuf_plan *plan = neap_compiled_push(codecs, L, sizeof *plan);
    compiler self = {plan, L, NULL, 0};
    neap_protobuf_keep_annotations(plan, L);
    plan->messages = (message_plan **)allocate(&self, schema->message_count, sizeof *plan->messages);
    plan->enums = (enum_plan **)allocate(&self, schema->enum_count, sizeof *plan->enums);
    self.queue = (message_plan **)allocate(&self, schema->message_count, sizeof *self.queue);
    plan->root = plan_message(&self, neap_protobuf_message_of(type));
    for (size_t next = 0; next < self.queued; next++)
        plan_fields(&self, self.queue[next]);
    return plan;
}
