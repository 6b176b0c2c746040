/* context.container */
#include "bindings.h"

static int container_metrics(lua_State *L)
{
    return neap_handle_push_part(L, neap_registry_push);
}

static int container_model(lua_State *L)
{
    return neap_handle_push_part(L, neap_container_model_push);
}

static const neap_handle_type container_context_type = {
    .name = "container context",
    .fields = (const luaL_Reg[]){{"metrics", container_metrics}, {"model", container_model}, {NULL, NULL}},
};

void neap_container_context_push(lua_State *L)
{
    neap_handle_push(L, &container_context_type, sizeof(neap_handle), NULL);
}
