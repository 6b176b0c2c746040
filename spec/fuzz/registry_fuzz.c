/* The registry's replies, and its URL. The first byte chooses a lookup, and the rest is a series of replies
 * to it. Each is a byte that chooses how it is made, and then text up to a newline. */
#include <assert.h>
#include <stdlib.h>

#include "fake_registry.h"
#include "neap/schema_registry.h"
#include "neap/text.h"

#define JOB "{\"name\": \"j\", \"task\": \"t\", \"inputs\": {\"in\": {}}}"
#define PART "{\"type\": \"fixed\", \"name\": \"a\", \"size\": 1}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static neap_bytes input;
static fake_registry honest;

/* Random text is seldom an answer, so it also serves as choices that build one. */
static void append_built(neap_buffer *body, neap_bytes choices)
{
    static const char *const texts[] = {"\\\"int\\\"", "\\\"a\\\"", "[\\\"a\\\"]", "{", ""};
    unsigned first = choices.size ? (unsigned char)*choices.data : 0;
    neap_buffer_printf(body, "{\"id\": %u, \"version\": %u, \"schema\": \"%s\", \"references\": [", first % 4,
                       first / 64, texts[first % NEAP_COUNT(texts)]);
    for (size_t i = 1; i < choices.size; i++) {
        int choice = (unsigned char)choices.data[i];
        neap_buffer_printf(body, "%s{\"name\": \"%c\", \"subject\": \"%c\", \"version\": %d}",
                           i > 1 ? "," : "", 'a' + choice % 8, 'a' + choice / 8 % 8, choice / 64 - 1);
    }
    neap_buffer_printf(body, "]}");
}

static void serve(void *owner, const neap_http_request *request, neap_scripted_reply *reply)
{
    (void)owner;
    static const int statuses[] = {200, 404, 409, 401, 403, 500, 302, 0};
    unsigned choice = input.size ? (unsigned char)*input.data : 0;
    input = neap_bytes_after(input, input.size > 0);
    if (choice % 4 == 0) {
        fake_registry_serve(&honest, request, reply);
        return;
    }
    const char *newline = memchr(input.data, '\n', input.size);
    neap_bytes text = {input.data, newline ? (size_t)(newline - input.data) : input.size};
    input = neap_bytes_after(input, text.size + (newline != NULL));
    *reply = (neap_scripted_reply){choice % 4 == 1 ? 200 : statuses[choice / 4 % 8], .delay_ms = choice / 32};
    if (choice % 4 == 1)
        append_built(&reply->body, text);
    else if (choice % 4 == 2)
        neap_buffer_append(&reply->body, text.data, text.size);
    else
        neap_buffer_printf(&reply->body, "{\"error_code\": 4040%u, \"message\": \"%.*s\"}", choice / 32,
                           (int)text.size, text.data);
}

static neap_job *job_with(const char *url)
{
    neap_error error;
    neap_overrides *overrides = neap_overrides_create();
    neap_overrides_set(overrides, "schema.registry.url", url);
    neap_job *job = neap_job_parse(neap_bytes_of(JOB), &(neap_job_options){.overrides = overrides}, &error);
    neap_overrides_destroy(overrides);
    return job;
}

static neap_lookup ask(neap_schema_registry *registry, unsigned kind, const neap_schema *schema)
{
    neap_error error;
    neap_schema_id id = kind == 0 ? neap_schema_id_of_number(1) : (neap_schema_id){{1, 2, 3}};
    neap_subject_query query = {kind == 5 ? "a" : "s", &neap_avro_format, kind == 5 ? NULL : schema, true};
    neap_subject_fit fit;
    const neap_subject_version *versions;
    size_t count;
    neap_lookup result = kind < 2    ? neap_schema_registry_fetch(registry, &id)
                         : kind == 2 ? neap_schema_registry_dry_run(registry, &query, &fit, &error)
                         : kind == 3 ? neap_schema_registry_list(registry, "a", &versions, &count, &error)
                                     : neap_schema_registry_resolve(registry, &query, &id, &error);
    assert(result != NEAP_FOUND || (kind >= 2 && kind != 5) ||
           neap_schema_registry_get(registry, &id, &error));
    neap_obstacle obstacle;
    if (neap_schema_registry_obstacle(registry, kind < 2 ? &id : NULL, &obstacle))
        assert(!strchr(obstacle.detail, '\n') &&
               neap_utf8_prefix(neap_bytes_of(obstacle.detail)) == strlen(obstacle.detail));
    return result;
}

static neap_schema *own_schema(void)
{
    neap_error error;
    neap_schema_source source = {0};
    neap_schema_source_add(&source, "a", neap_bytes_of(PART), NULL, 0);
    neap_schema_source_add(&source, "own.avsc", neap_bytes_of("[\"a\"]"), (const char *[]){"a"}, 1);
    return neap_schema_parse(&neap_avro_format, &source, &error);
}

/* Once the input is used up the registry is honest, so the lookup must close. */
static void run_client(unsigned kind)
{
    static neap_job *job;
    static neap_schema *schema;
    if (!job) {
        job = job_with("http://one,http://two");
        schema = own_schema();
        neap_log_configure(NEAP_LOG_ERROR, false);
    }
    neap_clock clock = {.manual = true};
    neap_network *network = neap_scripted_network_create(&clock, serve, NULL);
    neap_schema_registry *registry = neap_schema_registry_create(job, network, &clock);
    fake_registry_add(&honest, "a", "AVRO", PART, NULL);
    while (ask(registry, kind, schema) == NEAP_UNAVAILABLE) {
        int64_t wake_ms = neap_schema_registry_poll(registry);
        wake_ms =
            neap_time_earlier(wake_ms, neap_time_after(clock.now_ms, network->methods->wake_in_ms(network)));
        assert(wake_ms != NEAP_NEVER);
        clock.now_ms = neap_time_later(clock.now_ms, wake_ms);
        network->methods->poll(network);
    }
    neap_schema_registry_destroy(registry);
    network->methods->destroy(network);
    fake_registry_free(&honest);
}

static void check_url(void)
{
    neap_error error;
    /* The log keeps each password for ever, so only a URL without one is tried. */
    char *url = neap_format("http://%.*s", (int)input.size, input.data);
    neap_job *job = strpbrk(url, "@=") ? NULL : job_with(url);
    if (job)
        (void)neap_schema_registry_check_settings(job, &error);
    neap_job_destroy(job);
    free(url);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    input = (neap_bytes){(const char *)data + 1, size - 1};
    if (*data % 7 == 6)
        check_url();
    else
        run_client(*data % 7);
    return 0;
}
