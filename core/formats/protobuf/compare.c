/* Compares two schemas: whether they are the same, and what a reader makes of a writer's fields. */
#include <stdlib.h>
#include <uthash.h>

#include "internal.h"

#define COMPARED_FIELDS_LIMIT 1000000

typedef struct {
    const neap_protobuf_message *ours, *theirs;
} pair_key;

/* The table keeps the order of insertion, so it is also the queue. */
typedef struct {
    pair_key key;
    UT_hash_handle hh;
} pair;

static void add_pair(pair **pairs, const neap_protobuf_message *ours, const neap_protobuf_message *theirs)
{
    pair_key key;
    memset(&key, 0, sizeof key);
    key.ours = ours;
    key.theirs = theirs;
    pair *found;
    HASH_FIND(hh, *pairs, &key, sizeof key, found);
    if (found)
        return;
    found = neap_alloc(1, sizeof *found);
    found->key = key;
    HASH_ADD(hh, *pairs, key, sizeof key, found);
}

static void free_pairs(pair *pairs)
{
    pair *next = pairs;
    HASH_CLEAR(hh, pairs);
    while (next) {
        pair *freed = next;
        next = next->hh.next;
        free(freed);
    }
}

static bool same_enum(const neap_protobuf_enum *a, const neap_protobuf_enum *b)
{
    bool same = a->is_closed == b->is_closed && a->value_count == b->value_count;
    for (size_t i = 0; same && i < a->value_count; i++)
        same =
            a->values[i].number == b->values[i].number && strcmp(a->values[i].name, b->values[i].name) == 0;
    return same;
}

static bool same_field(const neap_protobuf_field *a, const neap_protobuf_field *b)
{
    return a->number == b->number && a->kind == b->kind && a->label == b->label &&
           a->is_packed == b->is_packed && strcmp(a->name, b->name) == 0 &&
           strcmp(a->oneof_name, b->oneof_name) == 0 && strcmp(a->default_text, b->default_text) == 0 &&
           strcmp(neap_protobuf_type_name(a), neap_protobuf_type_name(b)) == 0;
}

static const neap_protobuf_message *next_own(const neap_protobuf_schema *schema, size_t *at)
{
    while (*at < schema->own_count)
        if (!schema->messages[(*at)++]->is_map_entry)
            return schema->messages[*at - 1];
    return NULL;
}

/* The order of a file's messages counts, since records name them by it. */
bool neap_protobuf_is_equivalent(const neap_schema *any_a, const neap_schema *any_b)
{
    const neap_protobuf_schema *a = (const neap_protobuf_schema *)any_a,
                               *b = (const neap_protobuf_schema *)any_b;
    pair *pairs = NULL;
    bool same = true, *enums_compared = neap_alloc(a->enum_count + 1, sizeof(bool));
    for (size_t in_a = 0, in_b = 0; same;) {
        const neap_protobuf_message *ours = next_own(a, &in_a), *theirs = next_own(b, &in_b);
        same = ours && theirs ? strcmp(ours->type.name, theirs->type.name) == 0 : ours == theirs;
        if (!ours || !theirs)
            break;
        add_pair(&pairs, ours, theirs);
    }
    for (const pair *next = pairs; same && next; next = next->hh.next) {
        same = next->key.ours->field_count == next->key.theirs->field_count;
        for (size_t i = 0; same && i < next->key.ours->field_count; i++) {
            const neap_protobuf_field *ours = &next->key.ours->fields[i],
                                      *theirs = &next->key.theirs->fields[i];
            same = same_field(ours, theirs);
            if (same && ours->message)
                add_pair(&pairs, ours->message, theirs->message);
            if (same && ours->enumeration && !enums_compared[ours->enumeration->index]) {
                enums_compared[ours->enumeration->index] = true;
                same = same_enum(ours->enumeration, theirs->enumeration);
            }
        }
    }
    free(enums_compared);
    free_pairs(pairs);
    return same;
}

typedef struct {
    neap_protobuf_listener *listener;
    void *context;
    neap_error *first; /* Gets the first difference that is not harmless. May be NULL. */
    bool differs;
    pair *pairs;
    const neap_protobuf_message *reader, *writer;
} comparison;

/* Types of one family have the same bytes for the values that both can hold. */
static const struct {
    enum { VARINT, ZIGZAG, FIXED32, FIXED64, FLOAT, DOUBLE, DELIMITED, GROUP } family;
    int bits; /* Of the largest value. */
    bool is_signed;
} kinds[] = {
    [NEAP_PROTOBUF_BOOL] = {VARINT, 1, false},       [NEAP_PROTOBUF_ENUM] = {VARINT, 31, true},
    [NEAP_PROTOBUF_INT32] = {VARINT, 31, true},      [NEAP_PROTOBUF_UINT32] = {VARINT, 32, false},
    [NEAP_PROTOBUF_INT64] = {VARINT, 63, true},      [NEAP_PROTOBUF_UINT64] = {VARINT, 64, false},
    [NEAP_PROTOBUF_SINT32] = {ZIGZAG, 31, true},     [NEAP_PROTOBUF_SINT64] = {ZIGZAG, 63, true},
    [NEAP_PROTOBUF_SFIXED32] = {FIXED32, 31, true},  [NEAP_PROTOBUF_FIXED32] = {FIXED32, 32, false},
    [NEAP_PROTOBUF_SFIXED64] = {FIXED64, 63, true},  [NEAP_PROTOBUF_FIXED64] = {FIXED64, 64, false},
    [NEAP_PROTOBUF_FLOAT] = {FLOAT, 0, false},       [NEAP_PROTOBUF_DOUBLE] = {DOUBLE, 0, false},
    [NEAP_PROTOBUF_STRING] = {DELIMITED, 0, false},  [NEAP_PROTOBUF_BYTES] = {DELIMITED, 1, false},
    [NEAP_PROTOBUF_MESSAGE] = {DELIMITED, 0, false}, [NEAP_PROTOBUF_GROUP] = {GROUP, 0, false},
};

static void report(comparison *self, const neap_protobuf_field *field, neap_protobuf_difference difference,
                   const char *problem, const char *detail)
{
    if (self->listener)
        self->listener(self->context, self->reader, field, difference);
    if (!problem)
        return;
    if (self->first && !self->differs)
        neap_error_set(self->first, "%s.%s (field %u, %s): %s%s", self->reader->type.name, field->name,
                       field->number, neap_protobuf_type_name(field), problem, detail);
    self->differs = true;
}

static bool is_other_type(const neap_protobuf_field *ours, const neap_protobuf_field *theirs)
{
    if (kinds[ours->kind].family != kinds[theirs->kind].family)
        return true;
    if (ours->message && theirs->message)
        return ours->message->meaning != theirs->message->meaning &&
               ours->message->meaning != NEAP_PROTOBUF_ORDINARY;
    return (ours->message || theirs->message) && ours->kind != NEAP_PROTOBUF_BYTES &&
           theirs->kind != NEAP_PROTOBUF_BYTES;
}

static void compare_field(comparison *self, const neap_protobuf_field *ours,
                          const neap_protobuf_field *theirs)
{
    const char *their_type = neap_protobuf_type_name(theirs);
    if (is_other_type(ours, theirs)) {
        report(self, ours, NEAP_PROTOBUF_OTHER_TYPE, "the writer's is ", their_type);
        return;
    }
    if (theirs->label >= NEAP_PROTOBUF_REPEATED && ours->label < NEAP_PROTOBUF_REPEATED)
        report(self, ours,
               kinds[ours->kind].family < DELIMITED ? NEAP_PROTOBUF_OTHER_TYPE : NEAP_PROTOBUF_NARROWER,
               "the writer's is repeated", "");
    int our_bits = kinds[ours->kind].bits, their_bits = kinds[theirs->kind].bits;
    bool we_sign = kinds[ours->kind].is_signed, they_sign = kinds[theirs->kind].is_signed;
    if (their_bits > our_bits || (they_sign && !we_sign))
        report(self, ours, we_sign != they_sign ? NEAP_PROTOBUF_OTHER_SIGN : NEAP_PROTOBUF_NARROWER,
               "it cannot hold every value of the writer's ", their_type);
    if (ours->message && theirs->message)
        add_pair(&self->pairs, ours->message, theirs->message);
}

static void compare_messages(comparison *self)
{
    const neap_protobuf_message *reader = self->reader, *writer = self->writer;
    bool *has_hidden = neap_alloc(writer->oneof_count + 1, sizeof *has_hidden);
    const neap_protobuf_field **members = neap_alloc(reader->oneof_count + 1, sizeof *members);
    for (size_t i = 0; i < writer->field_count; i++)
        if (writer->fields[i].oneof && !neap_protobuf_find_field(reader, writer->fields[i].number))
            has_hidden[writer->fields[i].oneof] = true;

    for (size_t i = 0; i < reader->field_count; i++) {
        const neap_protobuf_field *ours = &reader->fields[i],
                                  *theirs = neap_protobuf_find_field(writer, ours->number);
        if (ours->label == NEAP_PROTOBUF_REQUIRED && (!theirs || theirs->label != NEAP_PROTOBUF_REQUIRED))
            report(self, ours, NEAP_PROTOBUF_NARROWER, "it is required, but the writer may leave it out", "");
        if (!theirs)
            continue;
        compare_field(self, ours, theirs);
        if (has_hidden[theirs->oneof])
            report(self, ours, NEAP_PROTOBUF_HIDDEN_MEMBER, NULL, NULL);
        const neap_protobuf_field *other = ours->oneof ? members[ours->oneof] : NULL;
        if (other && (!theirs->oneof || theirs->oneof != other->oneof))
            report(self, ours, NEAP_PROTOBUF_NARROWER, "it is in a oneof, but the writer may set it beside ",
                   other->name);
        members[ours->oneof] = theirs;
    }
    free(has_hidden);
    free((void *)members);
}

static bool compare(comparison *self, const neap_schema_type *reader, const neap_schema_type *writer,
                    neap_error *error)
{
    if (strcmp(reader->name, writer->name) != 0)
        return neap_fail(error, "the writer's message is %s, but the reader's is %s", writer->name,
                         reader->name);
    if (reader == writer)
        return true;
    size_t fields = 0;
    add_pair(&self->pairs, neap_protobuf_message_of(reader), neap_protobuf_message_of(writer));
    for (const pair *next = self->pairs; next && fields <= COMPARED_FIELDS_LIMIT; next = next->hh.next) {
        self->reader = next->key.ours;
        self->writer = next->key.theirs;
        fields += self->reader->field_count + self->writer->field_count;
        compare_messages(self);
    }
    free_pairs(self->pairs);
    return fields <= COMPARED_FIELDS_LIMIT ||
           neap_fail(error, "the writer's %s differs too much: more than %d fields would have to be compared",
                     writer->name, COMPARED_FIELDS_LIMIT);
}

bool neap_protobuf_compare(const neap_schema_type *reader, const neap_schema_type *writer,
                           neap_protobuf_listener *listener, void *context, neap_error *error)
{
    return compare(&(comparison){.listener = listener, .context = context}, reader, writer, error);
}

bool neap_protobuf_can_read(const neap_schema_type *reader, const neap_schema_type *writer, neap_error *error)
{
    comparison self = {.first = error};
    return compare(&self, reader, writer, error) && !self.differs;
}
