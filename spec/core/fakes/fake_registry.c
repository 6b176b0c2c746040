#include "fake_registry.h"

#include <stdlib.h>

#define MOST_SEGMENTS 6

static bool is_same(const fake_registry *registry, const json_t *a, const json_t *b)
{
    return registry->ignores_references
               ? json_equal(json_object_get(a, "schema"), json_object_get(b, "schema"))
               : json_equal(a, b);
}

static const json_t *schema_at(const fake_registry *registry, const json_t *ids, size_t version)
{
    return json_array_get(registry->schemas,
                          (size_t)json_integer_value(json_array_get(ids, version - 1)) - 1);
}

/* 0 for none. */
static size_t version_of(const fake_registry *registry, const json_t *ids, const json_t *schema)
{
    size_t version = json_array_size(ids);
    while (version > 0 && !is_same(registry, schema_at(registry, ids, version), schema))
        version--;
    return version;
}

static uint32_t add(fake_registry *registry, const char *subject, json_t *schema)
{
    if (!registry->schemas) {
        registry->schemas = json_array();
        registry->subjects = json_object();
    }
    size_t index = 0, count = json_array_size(registry->schemas);
    while (index < count && !is_same(registry, json_array_get(registry->schemas, index), schema))
        index++;
    if (index == count)
        json_array_append(registry->schemas, schema);
    if (!json_object_get(registry->subjects, subject))
        json_object_set_new(registry->subjects, subject, json_array());
    json_t *ids = json_object_get(registry->subjects, subject);
    if (!version_of(registry, ids, schema))
        json_array_append_new(ids, json_integer((json_int_t)index + 1));
    return (uint32_t)index + 1;
}

uint32_t fake_registry_add(fake_registry *registry, const char *subject, const char *type, const char *text,
                           json_t *references)
{
    json_t *schema = json_pack("{ss ss so}", "schema", text, "schemaType", type, "references",
                               references ? references : json_array());
    uint32_t id = add(registry, subject, schema);
    json_decref(schema);
    return id;
}

static json_t *failure(int code)
{
    return json_pack("{si ss}", "error_code", code, "message", code == 409 ? "incompatible" : "not found");
}

static json_t *show_version(const fake_registry *registry, const json_t *ids, size_t version,
                            int missing_code)
{
    if (version < 1 || version > json_array_size(ids))
        return failure(missing_code);
    json_t *answer = json_pack("{sO si}", "id", json_array_get(ids, version - 1), "version", (int)version);
    json_object_update(answer, (json_t *)schema_at(registry, ids, version));
    return answer;
}

/* `path` goes on from the subject's name. */
static json_t *answer_subject(fake_registry *registry, const char *subject, char **path, json_t *body)
{
    json_t *ids = json_object_get(registry->subjects, subject);
    if (body && path[0]) {
        registry->write_count++;
        if (ids && registry->rejects && !version_of(registry, ids, body))
            return failure(409);
        return json_pack("{si}", "id", (int)add(registry, subject, body));
    }
    if (!ids)
        return failure(40401);
    if (body)
        return show_version(registry, ids, version_of(registry, ids, body), 40403);
    if (path[1])
        return show_version(registry, ids,
                            strcmp(path[1], "latest") ? strtoul(path[1], NULL, 10) : json_array_size(ids),
                            40402);
    json_t *versions = json_array();
    for (size_t i = 1; i <= json_array_size(ids); i++)
        json_array_append_new(versions, json_integer((json_int_t)i));
    return versions;
}

static json_t *answer_path(fake_registry *registry, char **path, json_t *body)
{
    if (!path[1])
        return failure(404);
    if (strcmp(path[0], "subjects") == 0)
        return answer_subject(registry, path[1], path + 2, body);
    if (strcmp(path[0], "compatibility") == 0)
        return json_pack("{sb s[s]}", "is_compatible", !registry->rejects, "messages",
                         "a field changed its type");
    if (strcmp(path[1], "types") == 0)
        return json_pack("[sss]", "AVRO", "JSON", "PROTOBUF");
    if (strcmp(path[1], "ids") != 0 || !path[2])
        return failure(404);
    json_t *schema = json_array_get(registry->schemas, strtoul(path[2], NULL, 10) - 1);
    return schema ? json_incref(schema) : failure(40403);
}

static void unescape(char *text)
{
    char *out = text;
    for (const char *at = text; *at; out++) {
        bool is_escape = *at == '%';
        *out = is_escape ? (char)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at;
        at += is_escape ? 3 : 1;
    }
    *out = '\0';
}

void fake_registry_serve(void *owner, const neap_http_request *request, neap_scripted_reply *reply)
{
    fake_registry *registry = owner;
    registry->request_count++;
    reply->delay_ms = registry->delay_ms;
    if (registry->is_away)
        return;
    const char *start = strchr(strstr(request->url, "://") + 3, '/') + 1;
    char *text = neap_format("%.*s", (int)strcspn(start, "?"), start), *rest = text;
    char *path[MOST_SEGMENTS + 1] = {0};
    for (size_t i = 0; rest && i < MOST_SEGMENTS; i++)
        path[i] = strsep(&rest, "/");
    for (size_t i = 0; path[i]; i++)
        unescape(path[i]);
    json_t *body = request->body.data ? json_loadb(request->body.data, request->body.size, 0, NULL) : NULL;
    json_t *answer = answer_path(registry, path, body);
    json_int_t code = json_integer_value(json_object_get(answer, "error_code"));
    reply->status = (int)(code > 999 ? code / 100 : code ? code : 200);
    char *json = json_dumps(answer, JSON_COMPACT);
    neap_buffer_printf(&reply->body, "%s", json);
    free(json);
    free(text);
    json_decref(answer);
    json_decref(body);
}

void fake_registry_free(fake_registry *registry)
{
    json_decref(registry->schemas);
    json_decref(registry->subjects);
    *registry = (fake_registry){0};
}
