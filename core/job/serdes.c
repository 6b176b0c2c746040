/* Reads the serde of a key or a value, and loads the schema that it names. */
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "draft.h"

neap_serde neap_serde_named(const char *name)
{
    static const neap_serde built_in[] = {{.name = "string", .form = NEAP_FORM_TEXT},
                                          {.name = "json", .form = NEAP_FORM_JSON},
                                          {.name = "msgpack", .form = NEAP_FORM_MSGPACK},
                                          {.name = "integer", .form = NEAP_FORM_INT64},
                                          {.name = "__plain", .form = NEAP_FORM_JSON}};
    for (size_t i = 0; i < NEAP_COUNT(built_in); i++)
        if (strcmp(built_in[i].name, name) == 0)
            return built_in[i];
    return (neap_serde){.name = name, .form = NEAP_FORM_OPAQUE, .is_module = true};
}

static const char *record_name(const neap_serde_schema *schema)
{
    return schema->type ? schema->type->name : schema->message;
}

char *neap_serde_subject(const neap_serde_schema *schema, const char *topic, bool is_key)
{
    const char *record = record_name(schema);
    switch (schema->strategy) {
    case NEAP_SUBJECT_TOPIC:
        return neap_format("%s-%s", topic, is_key ? "key" : "value");
    case NEAP_SUBJECT_RECORD:
        return record ? neap_strdup(record) : NULL;
    case NEAP_SUBJECT_TOPIC_RECORD:
        return record ? neap_format("%s-%s", topic, record) : NULL;
    default:
        return neap_strdup(schema->subject);
    }
}

/* Like its modules, a described job's schemas are beside it, or else where it was described. */
static bool read_file(const neap_job_files *files, const char *path, neap_bytes *text, neap_error *error)
{
    const neap_draft *draft = files->owner;
    const neap_job_files *beside = &draft->options.files;
    const char *directory = json_string_value(json_object_get(draft->descriptor, "directory"));
    *text = NEAP_NIL;
    if (!beside->read)
        return true;
    if (!beside->read(beside, path, text, error))
        return false;
    if (text->data || !directory || *path == '/')
        return true;
    char *elsewhere = neap_format("%s/%s", directory, path);
    bool readable = beside->read(beside, elsewhere, text, error);
    free(elsewhere);
    return readable;
}

static uint64_t digest_of(const neap_schema_type *type)
{
    const neap_schema_source *source = &type->schema->source;
    uint64_t digest = XXH64(type->indexes.data, type->indexes.size, 0);
    for (size_t i = 0; i < source->count; i++)
        digest = XXH64(source->files[i].text, strlen(source->files[i].text), digest);
    return digest;
}

static void load(neap_fields options, neap_serde_schema *schema)
{
    neap_draft *draft = options.draft;
    neap_error error;
    neap_schema *loaded =
        neap_schema_load(schema->format, &(neap_job_files){read_file, draft}, schema->path, &error);
    if (loaded) {
        neap_draft_keep_schema(draft, loaded);
        schema->type = schema->format->find_type(loaded, schema->message, &error);
    }
    if (schema->type)
        schema->digest = digest_of(schema->type);
    else
        neap_draft_fail(draft, "%s: %s", options.owner, error.message);
}

static void read_subject(neap_fields options, neap_serde_schema *schema)
{
    schema->subject = neap_fields_text(options, "subject", "topic");
    int strategy = neap_names_find(NEAP_NAMES("topic", "record", "topic-record"), schema->subject);
    schema->strategy = strategy < 0 ? NEAP_SUBJECT_NAMED : (neap_subject_strategy)strategy;
}

static bool has(neap_fields options, const char *name)
{
    return json_object_get(options.object, name) != NULL;
}

/* NULL if the options go together. */
static const char *find_conflict(neap_fields options, const neap_serde_schema *schema,
                                 const neap_stream *stream)
{
    bool writes = stream->role == NEAP_STREAM_OUTPUT;
    if (!schema->is_framed && !schema->path)
        return "with registry = false the bytes do not name their schema, so give it as `schema`";
    if (!schema->is_framed && (has(options, "subject") || has(options, "register")))
        return "with registry = false there is no subject, so leave out `subject` and `register`";
    if (strstr(schema->subject, "NameStrategy"))
        return "the strategies for a `subject` are called \"topic\", \"record\" and \"topic-record\"";
    if (has(options, "register") && !writes)
        return "only an output registers its schema, so leave out `register`";
    if (schema->registers && !schema->path)
        return "there is nothing to register; give a `schema`";
    if (writes && neap_subject_follows_record(schema) && !record_name(schema))
        return schema->path ? "the subject is named after the record, but the schema has no name or title"
                            : "the subject is named after the record, so give a `schema`";
    if (writes && !stream->topic && !schema->path && neap_subject_follows_topic(schema))
        return "its topics, and so its subjects, are not known at the start; give a `schema`, or name a "
               "`subject`";
    return NULL;
}

static neap_serde read_schema_serde(neap_fields options, const neap_stream *stream)
{
    neap_draft *draft = options.draft;
    const neap_schema_format *format = neap_schema_format_named(neap_fields_text(options, "format", ""));
    if (!format) {
        neap_draft_fail(
            draft, "%s must be a serde's name, or come from neap.avro, neap.protobuf or neap.json_schema",
            options.owner);
        return neap_serde_named("json");
    }
    neap_fields written = {draft, json_copy(options.object), options.owner};
    json_object_del(written.object, "format");
    neap_fields_allow(written, format->take_type
                                   ? NEAP_NAMES("schema", "message", "subject", "register", "registry")
                                   : NEAP_NAMES("schema", "subject", "register", "registry"));
    json_decref(written.object);

    neap_serde_schema *schema = neap_draft_keep(draft, neap_alloc(1, sizeof *schema));
    schema->is_framed = neap_fields_boolean(options, "registry", true);
    schema->format = format;
    schema->mode = draft->options.schemas;
    schema->uses_registry = schema->is_framed && schema->mode == NEAP_SCHEMAS_ON_WIRE;
    schema->path = neap_fields_text(options, "schema", NULL);
    schema->message = neap_fields_text(options, "message", NULL);
    schema->registers = neap_fields_boolean(options, "register", draft->options.registers && schema->path);
    read_subject(options, schema);
    if (schema->path && strpbrk(schema->path, "{\n"))
        neap_draft_fail(draft, "%s: `schema` names a file beside the job, so put this text in one",
                        options.owner);
    if (schema->path && !draft->failed)
        load(options, schema);
    const char *conflict = find_conflict(options, schema, stream);
    if (conflict)
        neap_draft_fail(draft, "%s: %s", options.owner, conflict);
    return (neap_serde){.name = format->name,
                        .form = schema->mode == NEAP_SCHEMAS_ON_WIRE ? NEAP_FORM_OPAQUE : NEAP_FORM_JSON,
                        .schema = schema};
}

neap_serde neap_serde_of_same_format(neap_draft *draft, const neap_serde *model)
{
    json_t *options = json_pack("{ss}", "format", model->name);
    neap_serde serde =
        read_schema_serde((neap_fields){draft, options, ""}, &(neap_stream){.role = NEAP_STREAM_INPUT});
    json_decref(options);
    return serde;
}

neap_serde neap_fields_serde(neap_fields fields, const char *name, const char *fallback,
                             const neap_stream *stream)
{
    neap_draft *draft = fields.draft;
    json_t *declared = json_object_get(fields.object, name);
    if (!json_is_object(declared))
        return neap_serde_named(neap_fields_text(fields, name, fallback));
    const char *owner = neap_draft_keep(draft, neap_format("the %s of %s", name, fields.owner));
    if (!neap_stream_is_internal(stream))
        return read_schema_serde((neap_fields){draft, declared, owner}, stream);
    neap_draft_fail(draft, "%s cannot have a schema, since only this job reads it; '%s' keeps any plain data",
                    owner, fallback);
    return neap_serde_named(fallback);
}
