/* Descriptors, config files and config values. The input is tried as each of them. */
#include <assert.h>
#include <jansson.h>
#include <stdlib.h>

#include "neap/job.h"

#define SMALL_JOB "{\"name\": \"j\", \"task\": \"t\", \"inputs\": {\"in\": {}}, \"outputs\": {\"out\": {}}}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A valid job has a description that parses to a job of the same shape. */
static void parse(neap_bytes descriptor, neap_overrides *overrides, bool expand)
{
    neap_error error = {{0}};
    neap_job *job =
        neap_job_parse(descriptor, &(neap_job_options){.overrides = overrides, .expand = expand}, &error);
    assert(job || *error.message);
    if (!job)
        return;
    assert(neap_job_can_reload(job, job, &error));

    char *described = neap_job_describe(job);
    if (!expand && !strstr(described, "***")) {
        neap_job *again = neap_job_parse(neap_bytes_of(described), &(neap_job_options){0}, &error);
        assert(again && neap_job_can_reload(job, again, &error));
        neap_job_destroy(again);
    }
    free(described);
    neap_job_destroy(job);
}

static unsigned take(neap_bytes *input)
{
    if (input->size == 0)
        return 0;
    input->size--;
    return (unsigned char)*input->data++;
}

static const char *take_word(neap_bytes *input)
{
    static const char *const words[] = {"in",
                                        "out",
                                        "a",
                                        "",
                                        "name",
                                        "task",
                                        "streams",
                                        "inputs",
                                        "outputs",
                                        "stores",
                                        "tables",
                                        "config",
                                        "plan",
                                        "version",
                                        "topic",
                                        "key",
                                        "value",
                                        "priority",
                                        "bootstrap",
                                        "offset_default",
                                        "upcoming",
                                        "ttl_ms",
                                        "global",
                                        "store",
                                        "module",
                                        "cache",
                                        "size",
                                        "integer",
                                        "methods",
                                        "process",
                                        "put",
                                        "on_timer",
                                        "pre_commit",
                                        "operator_state",
                                        "repartitions",
                                        "id",
                                        "job.id",
                                        "job.guarantee",
                                        "exactly_once",
                                        "task.commit.ms",
                                        "task.on.error",
                                        "dead_letter",
                                        "task.dead.letter.stream",
                                        "streams.in.topic",
                                        "streams.a.key",
                                        "app.token",
                                        "${A:-a}",
                                        "a://b:c@d"};
    return words[take(input) % NEAP_COUNT(words)];
}

/* Random bytes are seldom JSON, so they also serve as choices that build some. */
static json_t *take_value(neap_bytes *input, int depth)
{
    unsigned choice = take(input), kind = depth == 0 ? 0 : depth > 4 ? 3 + choice % 5 : choice % 8;
    if (kind > 2)
        return kind == 3   ? json_integer((int)take(input) - 2)
               : kind == 4 ? json_boolean(choice & 8)
               : kind == 5 ? json_real(take(input) / 10.0)
                           : json_string(take_word(input));
    json_t *value = kind == 2 ? json_array() : json_object();
    for (unsigned count = choice / 8 % 5; count > 0; count--) {
        const char *key = take_word(input);
        if (kind == 2)
            json_array_append_new(value, take_value(input, depth + 1));
        else
            json_object_set_new(value, key, take_value(input, depth + 1));
    }
    return value;
}

static void parse_built(neap_bytes input)
{
    json_t *descriptor = json_loads(SMALL_JOB, 0, NULL);
    json_object_update_new(descriptor, take_value(&input, 0));
    char *text = json_dumps(descriptor, 0);
    parse(neap_bytes_of(text), NULL, false);
    parse(neap_bytes_of(text), NULL, true);
    free(text);
    json_decref(descriptor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    neap_bytes input = {(const char *)data, size};
    neap_error error;
    parse(input, NULL, false);
    parse_built(input);

    neap_overrides *overrides = neap_overrides_create();
    if (neap_overrides_add_json(overrides, input, "config", &error))
        parse(neap_bytes_of(SMALL_JOB), overrides, false);
    neap_overrides_destroy(overrides);

    /* KEY=VALUE, as --set takes it. Expanding a path that the fuzzer made up would read any file at all. */
    char *key = neap_format("%.*s", (int)size, size ? input.data : ""), *equals = strchr(key, '=');
    if (equals) {
        *equals = '\0';
        overrides = neap_overrides_create();
        neap_overrides_set(overrides, key, equals + 1);
        parse(neap_bytes_of(SMALL_JOB), overrides, false);
        if (!strstr(equals + 1, "file:"))
            parse(neap_bytes_of(SMALL_JOB), overrides, true);
        neap_overrides_destroy(overrides);
    }
    free(key);
    return 0;
}
