/* The registry's replies, and its URL. The input is a series of replies, which every kind of question gets in
 * turn. Each is a byte that chooses how it is made, and then text up to a newline. */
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

static void serve(void *owner, const neap_http_request *request, scripted_reply *reply)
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
    *reply = (scripted_reply){choice % 4 == 1 ? 200 : statuses[choice / 4 % 8], .delay_ms = choice / 32};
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

/* Whether any waits. */
static bool ask_all(neap_schema_registry *registry, const neap_schema *schema)
{
    neap_error error;
    neap_schema_id id = neap_schema_id_of_number(1), guid = {{1, 2, 3}};
    neap_subject_query own = {"s", &neap_avro_format, schema, true},
                       latest = {"a", .format = &neap_avro_format};
    neap_subject_fit fit;
    const neap_subject_version *versions;
    size_t count;
    int waiting = neap_schema_registry_fetch(registry, &id) == NEAP_UNAVAILABLE;
    waiting += neap_schema_registry_fetch(registry, &guid) == NEAP_UNAVAILABLE;
    waiting += neap_schema_registry_dry_run(registry, &own, &fit, &error) == NEAP_UNAVAILABLE;
    waiting += neap_schema_registry_resolve(registry, &own, &id, &error) == NEAP_UNAVAILABLE;
    waiting += neap_schema_registry_list(registry, "a", &versions, &count, &error) == NEAP_UNAVAILABLE;
    neap_lookup result = neap_schema_registry_resolve(registry, &latest, &id, &error);
    assert(result != NEAP_FOUND || neap_schema_registry_get(registry, &id, &error));

    neap_obstacle obstacle;
    if (neap_schema_registry_obstacle(registry, NULL, &obstacle))
        assert(!strchr(obstacle.detail, '\n') &&
               neap_utf8_prefix(neap_bytes_of(obstacle.detail)) == strlen(obstacle.detail));
    return waiting > 0 || result == NEAP_UNAVAILABLE;
}

/* Once the input is used up the registry is honest, so every question must get its answer. */
static void run_client(const neap_schema *schema)
{
    neap_clock clock = {.manual = true};
    neap_job *job = job_with("http://one,http://two");
    neap_network *network = scripted_network_create(&clock, serve, NULL);
    neap_schema_registry *registry = neap_schema_registry_create(job, network, &clock);
    fake_registry_add(&honest, "a", "AVRO", PART, NULL);
    while (ask_all(registry, schema)) {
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
    neap_job_destroy(job);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    neap_error error;
    neap_log_configure(NEAP_LOG_ERROR, false);
    input = (neap_bytes){size ? (const char *)data : "", size};
    /* The log keeps each password for ever, so only a URL without one is tried. */
    char *url = neap_format("http://%.*s", (int)size, input.data);
    neap_job *job = strpbrk(url, "@=") ? NULL : job_with(url);
    if (job)
        (void)neap_schema_registry_check_settings(job, &error);
    neap_job_destroy(job);
    free(url);

    neap_schema_source source = {0};
    neap_schema_source_add(&source, "a", neap_bytes_of(PART), NULL, 0);
    neap_schema_source_add(&source, "own.avsc", neap_bytes_of("[\"a\"]"), (const char *[]){"a"}, 1);
    neap_schema *schema = neap_schema_parse(&neap_avro_format, &source, &error);
    assert(schema);
    run_client(schema);
    neap_schema_destroy(schema);
    return 0;
}
