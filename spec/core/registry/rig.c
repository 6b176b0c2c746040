#include "rig.h"

#include <ctype.h>

#include "neap/arena.h"

test_rig rig;

static neap_arena texts;

const char *rig_text(const char *format, ...)
{
    neap_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    return neap_arena_adopt(&texts, text.data);
}

static void serve(void *owner, const neap_http_request *request, neap_scripted_reply *reply)
{
    (void)owner;
    neap_buffer_printf(&rig.requests, "%s %s", request->method, request->url);
    for (neap_bytes rest = request->headers, name, value; neap_pairs_next(&rest, &name, &value);)
        neap_buffer_printf(&rig.requests, " [%.*s: %.*s]", (int)name.size, name.data, (int)value.size,
                           value.data);
    neap_buffer_printf(&rig.requests, " %.*s\n", (int)request->body.size,
                       request->body.data ? request->body.data : "");
    rig.request_count++;
    rig.tls = request->tls;
    size_t count = neap_scripted_network_call_count(rig.network) + 1;
    rig.most_at_once = count > rig.most_at_once ? count : rig.most_at_once;
    if (rig.intercepted && strstr(request->url, rig.intercepted)) {
        *reply = (neap_scripted_reply){.status = rig.status, .delay_ms = rig.registry.delay_ms};
        neap_buffer_printf(&reply->body, "%s", rig.body);
    } else {
        fake_registry_serve(&rig.registry, request, reply);
    }
}

neap_job *rig_job(const char *config, bool expand)
{
    neap_buffer members = {0};
    neap_buffer_printf(&members, "%s", "");
    for (const char *at = config; *at; at++)
        neap_buffer_printf(&members, *at == '@' && at[-1] == '\'' ? NEAP_SCHEMA_REGISTRY_PREFIX : "%c", *at);
    const char *descriptor =
        rig_text("{'name': 'j', 'task': 't', 'inputs': {'in': {}}, 'config': {%s}}", members.data);
    neap_buffer_free(&members);
    neap_job *job =
        neap_job_parse(neap_bytes_of(descriptor), &(neap_job_options){.expand = expand}, &rig.error);
    if (!job)
        fail_msg("%s: %s", config, rig.error.message);
    return job;
}

void rig_start(const char *config)
{
    neap_job *job = rig_job(config ? config : "'@url': 'http://one'", true);
    if (!neap_schema_registry_check_settings(job, &rig.error))
        fail_msg("%s", rig.error.message);
    neap_schema_registry_destroy(rig.client);
    rig.client = neap_schema_registry_create(job, rig.network, &rig.clock);
    neap_job_destroy(job);
    rig.requests.size = rig.request_count = rig.most_at_once = 0;
    neap_buffer_printf(&rig.requests, "%s", "");
}

int rig_set_up(void **state)
{
    (void)state;
    neap_log_configure(NEAP_LOG_WARN, false);
    rig = (test_rig){.clock = {.manual = true, .now_ms = 1000}, .registry = {.delay_ms = 1}};
    rig.network = neap_scripted_network_create(&rig.clock, serve, NULL);
    rig_start(NULL);
    return 0;
}

int rig_tear_down(void **state)
{
    (void)state;
    neap_schema_registry_destroy(rig.client);
    assert_int_equal(neap_scripted_network_call_count(rig.network), 0);
    rig.network->methods->destroy(rig.network);
    fake_registry_free(&rig.registry);
    neap_buffer_free(&rig.requests);
    neap_arena_free(&texts);
    return 0;
}

void rig_intercept(const char *part, int status, const char *body)
{
    rig.intercepted = part;
    rig.status = status;
    rig.body = rig_text("%s", body);
}

void rig_run(int64_t duration_ms)
{
    int64_t end_ms = rig.clock.now_ms + duration_ms;
    for (int64_t wake_ms = NEAP_AT_ONCE; wake_ms <= end_ms;) {
        rig.clock.now_ms = neap_time_later(rig.clock.now_ms, wake_ms);
        rig.network->methods->poll(rig.network);
        wake_ms = neap_schema_registry_poll(rig.client);
        wake_ms = neap_time_earlier(
            wake_ms, neap_time_after(rig.clock.now_ms, rig.network->methods->wake_in_ms(rig.network)));
    }
    rig.clock.now_ms = end_ms;
}

neap_lookup rig_fetch(uint32_t number, int64_t duration_ms)
{
    neap_schema_id id = neap_schema_id_of_number(number);
    (void)neap_schema_registry_fetch(rig.client, &id);
    rig_run(duration_ms);
    neap_lookup result = neap_schema_registry_fetch(rig.client, &id);
    assert_int_equal(neap_schema_registry_get(rig.client, &id, &rig.error) != NULL, result == NEAP_FOUND);
    return result;
}

const char *rig_waits_for(uint32_t number)
{
    static neap_obstacle obstacle;
    neap_schema_id id = neap_schema_id_of_number(number);
    assert_true(neap_schema_registry_obstacle(rig.client, number ? &id : NULL, &obstacle));
    assert_int_equal(obstacle.cause, NEAP_WAIT_SCHEMA_REGISTRY);
    return obstacle.detail;
}

size_t rig_count_requests(const char *part)
{
    size_t count = 0;
    for (const char *at = rig.requests.data; (at = strstr(at, part)); at++)
        count++;
    return count;
}

/* Takes the next word off the list. */
static const char *next_type(const char **types)
{
    int size = (int)strcspn(*types, " ");
    const char *type = size ? rig_text("%.*s", size, *types) : NULL;
    *types += size + ((*types)[size] == ' ');
    return type;
}

const char *rig_record(const char *name, const char *types)
{
    neap_buffer fields = {0};
    for (const char *type; (type = next_type(&types));)
        neap_buffer_printf(&fields, "%s{'name':'f%zu','type':'%s'}", fields.size ? "," : "", fields.size,
                           type);
    const char *text = rig_text("{'type':'record','name':'%s','fields':[%s]}", name, fields.data);
    neap_buffer_free(&fields);
    return text;
}

uint32_t rig_add(const char *subject, const char *name, const char *types)
{
    json_t *references = json_array();
    for (const char *rest = types, *type; (type = next_type(&rest));) {
        int count = (int)json_array_size(json_object_get(rig.registry.subjects, type));
        if (isupper((unsigned char)*type))
            json_array_append_new(references, json_pack("{ss ss si}", "name", type, "subject", type,
                                                        "version", count ? count : 1));
    }
    return fake_registry_add(&rig.registry, subject, "AVRO", rig_record(name, types), references);
}
