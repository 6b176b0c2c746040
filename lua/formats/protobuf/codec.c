#include "plan.h"
#include "schema_codec.h"

static void mark_difference(void *context, const neap_protobuf_message *message,
                            const neap_protobuf_field *field, neap_protobuf_difference difference)
{
    message_plan *plan = ((protobuf_plan *)context)->messages[message->index];
    field_plan *differing = &plan->fields[field - message->fields];
    differing->has_other_sign |= difference == NEAP_PROTOBUF_OTHER_SIGN;
    differing->has_other_type |= difference == NEAP_PROTOBUF_OTHER_TYPE;
    plan->takes_one_pass &= !differing->has_other_type;
    plan->has_hidden_member |= difference == NEAP_PROTOBUF_HIDDEN_MEMBER;
}

/* The reader's schema reads the bytes. The writer's only says which of them would be misread. */
static void *push_decoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *writer,
                          const neap_schema_type *reader, neap_error *error)
{
    protobuf_plan *plan = neap_protobuf_push_plan(codecs, L, reader);
    plan->texts = neap_text_cache_create(&plan->compiled, L);
    if (neap_protobuf_compare(reader, writer, mark_difference, plan, error))
        return plan;
    lua_pop(L, 1);
    return NULL;
}

static void *push_encoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *type, neap_error *error)
{
    (void)error;
    return neap_protobuf_push_plan(codecs, L, type);
}

const neap_schema_codec neap_protobuf_codec = {
    &neap_protobuf_format,     push_decoder,         push_encoder,
    neap_protobuf_decode,      neap_protobuf_encode, neap_protobuf_decode_for_json,
    neap_protobuf_encode_input};
