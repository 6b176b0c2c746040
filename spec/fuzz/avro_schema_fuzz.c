/* Avro schemas, from a registry and from files. A NUL ends the first file, and the rest is T1.avsc. */
#include "avro.h"

static bool read_file(const neap_job_files *files, const char *path, neap_bytes *text, neap_error *error)
{
    (void)error;
    const neap_bytes *texts = files->owner;
    *text = strcmp(path, "T0.avsc") == 0 ? texts[0] : strcmp(path, "T1.avsc") == 0 ? texts[1] : NEAP_NIL;
    return true;
}

/* A schema can read itself, and one that a job may have is the same when a registry gives it back. */
static void check(neap_bytes first, neap_bytes second)
{
    neap_error error = {{0}};
    neap_schema *kept = parse_text(first);
    neap_schema *own = neap_schema_load(
        &neap_avro_format, &(neap_job_files){read_file, (neap_bytes[]){first, second}}, "T0.avsc", &error);
    require(own || *error.message);
    if (own && kept)
        require(neap_avro_format.is_equivalent(own, kept));
    const neap_schema *either = own ? own : kept;
    if (either)
        require(neap_avro_format.can_read(type_of(either), type_of(either), &error));
    neap_schema_destroy(kept);
    neap_schema_destroy(own);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    neap_bytes input = {size ? (const char *)data : "", size};
    size_t first = strnlen(input.data, size);
    check((neap_bytes){input.data, first}, first < size ? neap_bytes_after(input, first + 1) : NEAP_NIL);

    /* What the choices leave over is pairs of a place and a byte to put there. */
    neap_bytes built = build_schema(&input);
    char *text = neap_strdup(built.data);
    for (size_t i = 0, at = 0; i + 1 < input.size; i += 2)
        text[at = (at + (unsigned char)input.data[i]) % built.size] = input.data[i + 1];
    check(neap_bytes_of(text), built);
    check(neap_bytes_of("[\"T1\",\"T0\"]"), neap_bytes_of(text));
    free(text);
    return 0;
}
