/* Reads a job's inputs, outputs, stores and tables, and lays out its sources. */
#include <stdlib.h>

#include "draft.h"

#define STREAM_KEY_PREFIX "streams."
#define OUTPUT_FIELDS "topic", "key", "value"
#define REPARTITION_OVERRIDES "on_offset_gap"
#define TABLE_FIELDS OUTPUT_FIELDS, "time", "time_unit", "unwrap"
#define INPUT_FIELDS TABLE_FIELDS, "idle_ms", "offset_default", "on_offset_gap", "priority", "bootstrap"
#define SECTION_LIMIT 1000 /* Four such sections still fit a record's 16-bit source. */
#define LONGEST_TTL_MS ((int64_t)1 << 53)

/* One of the descriptor's maps from id to declaration. */
typedef struct {
    const char *noun;
    neap_fields fields;
    neap_names ids;
} section;

typedef struct {
    neap_draft *draft;
    neap_job *job;
    section inputs, outputs, stores, tables, repartitions;
    json_t *timestamps, *looked_up; /* From the plan. */
    bool operator_state;            /* Likewise. */
    neap_stream *sources, *sinks;   /* The job's sources and outputs, writable. */
} layout;

static section open_section(neap_draft *draft, const char *name, const char *noun, json_t *map)
{
    section opened = {noun, {draft, map, name}, neap_draft_keys(draft, map)};
    if (opened.ids.count > SECTION_LIMIT)
        neap_draft_fail(draft, "the job has %zu %s, and the limit is %d", opened.ids.count, name,
                        SECTION_LIMIT);
    return opened;
}

static section declared_section(neap_draft *draft, const char *name, const char *noun)
{
    neap_fields top = {draft, draft->descriptor, "the job"};
    return open_section(draft, name, noun, neap_fields_map(top, name, "{ some_id = {} }"));
}

static neap_fields declaration(const section *in, const char *id)
{
    neap_draft *draft = in->fields.draft;
    const char *owner = neap_draft_keep(draft, neap_format("%s '%s'", in->noun, id));
    if (!*id || strchr(id, '='))
        neap_draft_fail(draft, "%s: an id cannot be empty or hold '='", owner);
    return (neap_fields){draft, neap_fields_map(in->fields, id, "{}"), owner};
}

/* The declaration with the config's streams.<id>.<field> laid over it. The caller releases its object. */
static neap_fields with_overrides(neap_fields declared, const char *id, neap_names known)
{
    neap_fields merged = declared;
    merged.object = declared.object ? json_copy(declared.object) : json_object();
    for (size_t i = 0; i < known.count; i++) {
        char *key = neap_format(STREAM_KEY_PREFIX "%s.%s", id, known.items[i]);
        json_t *value = json_object_get(declared.draft->resolved, key);
        if (value && strcmp(known.items[i], "topic") == 0 && strcmp(json_string_value(value), "false") == 0)
            value = json_false();
        if (value)
            json_object_set(merged.object, known.items[i], value);
        free(key);
    }
    return merged;
}

static neap_time_unit read_time_unit(neap_fields fields, neap_time_unit fallback)
{
    return NEAP_UNIT_S + neap_fields_choice(fields, "time_unit", (int)fallback - NEAP_UNIT_S,
                                            NEAP_NAMES("s", "ms", "us", "ns"));
}

/* `function` is what the plan says of a graph's function for the stream's time, or NULL. */
static void read_time(neap_fields fields, json_t *function, neap_stream *stream)
{
    const char *path = stream->time = neap_fields_text(fields, "time", NULL);
    stream->is_timed = path || function;
    stream->time_unit = read_time_unit(
        fields, read_time_unit((neap_fields){fields.draft, function, fields.owner}, NEAP_UNIT_UNSTATED));
    stream->idle_ms = neap_fields_integer(fields, "idle_ms", 0, 1, LONGEST_TTL_MS);
    if (path && (!*path || *path == '.' || path[strlen(path) - 1] == '.' || strstr(path, "..")))
        neap_draft_fail(fields.draft, "%s: time must be names with dots between them, as in \"placed.at\"",
                        fields.owner);
    if (path && function)
        neap_draft_fail(fields.draft, "%s has a time, and the graph gives it a timestamp function; keep one",
                        fields.owner);
    if (path && (stream->value.form == NEAP_FORM_TEXT || stream->value.form == NEAP_FORM_INT64))
        neap_draft_fail(fields.draft, "%s: time names a field, and values of the serde '%s' have none",
                        fields.owner, stream->value.name);
    if (stream->time_unit != NEAP_UNIT_UNSTATED && !stream->is_timed)
        neap_draft_fail(fields.draft,
                        "%s: time_unit needs a time, as in time = \"ts\"; a record's own timestamp is always "
                        "in milliseconds",
                        fields.owner);
}

/* Fields that the role does not have were refused before, so they get their defaults here. */
static neap_stream read_stream(neap_fields fields, neap_stream_role role, const char *id, const char *topic)
{
    neap_stream stream = {.role = role, .id = id};
    if (role != NEAP_STREAM_OUTPUT || !json_is_false(json_object_get(fields.object, "topic"))) {
        stream.topic = neap_fields_text(fields, "topic", topic);
        neap_draft_check_topic(fields.draft, fields.owner, "the topic", stream.topic);
    }
    stream.key = neap_fields_serde(fields, "key", "string", &stream);
    stream.value = neap_fields_serde(fields, "value", "json", &stream);
    stream.value.unwraps = neap_fields_choice(fields, "unwrap", -1, NEAP_NAMES("debezium")) == 0;
    if (stream.value.unwraps && stream.value.schema && stream.value.schema->is_framed &&
        !json_object_get(fields.object, "key"))
        stream.key = neap_serde_of_same_format(fields.draft, &stream.value);
    stream.key.unwraps = stream.value.unwraps && stream.key.schema;
    stream.offset_default = neap_fields_choice(fields, "offset_default", 0, NEAP_NAMES("oldest", "upcoming"))
                                ? NEAP_RESET_UPCOMING
                                : NEAP_RESET_OLDEST;
    stream.on_offset_gap = neap_fields_choice(fields, "on_offset_gap", NEAP_RESET_FAIL,
                                              NEAP_NAMES("fail", "oldest", "upcoming"));
    stream.priority = neap_fields_integer(fields, "priority", 0, INT32_MIN, INT32_MAX);
    stream.bootstrap = neap_fields_boolean(fields, "bootstrap", false);
    return stream;
}

static neap_stream read_declared(const layout *plan, neap_fields declared, neap_stream_role role,
                                 const char *id, neap_names known)
{
    neap_fields_allow(declared, known);
    neap_fields fields = with_overrides(declared, id, known);
    neap_stream stream = read_stream(fields, role, id, id);
    read_time(fields, role == NEAP_STREAM_INPUT ? json_object_get(plan->timestamps, id) : NULL, &stream);
    stream.is_looked_up = role == NEAP_STREAM_INPUT && json_object_get(plan->looked_up, id);
    json_decref(fields.object);
    return stream;
}

static int add_source(layout *plan, neap_stream source)
{
    plan->sources[plan->job->source_count] = source;
    return plan->job->source_count++;
}

static neap_stream read_output(const layout *plan, const char *id)
{
    neap_fields declared = declaration(&plan->outputs, id);
    if (!plan->operator_state || strcmp(id, NEAP_LATE_OUTPUT) != 0)
        return read_declared(plan, declared, NEAP_STREAM_OUTPUT, id, NEAP_NAMES(OUTPUT_FIELDS));

    neap_fields_allow(declared, NEAP_NAMES(OUTPUT_FIELDS));
    neap_fields fields = with_overrides(declared, id, NEAP_NAMES(OUTPUT_FIELDS));
    const char *topic = neap_draft_keep(plan->draft, neap_format("%s-%s", plan->job->group, id));
    neap_stream stream = read_stream(fields, NEAP_STREAM_OUTPUT, id, topic);
    stream.takes_late = true;
    if (!json_object_get(fields.object, "value")) /* So that no late message is refused. */
        stream.value = neap_serde_named("__plain");
    if (!stream.topic)
        neap_draft_fail(plan->draft, "%s needs a topic; to drop late messages, give the window late = false",
                        fields.owner);
    json_decref(fields.object);
    return stream;
}

static void read_inputs_and_outputs(layout *plan)
{
    neap_job *job = plan->job;
    for (size_t i = 0; i < plan->inputs.ids.count; i++) {
        const char *id = plan->inputs.ids.items[i];
        add_source(plan, read_declared(plan, declaration(&plan->inputs, id), NEAP_STREAM_INPUT, id,
                                       NEAP_NAMES(INPUT_FIELDS)));
    }
    for (size_t i = 0; i < plan->outputs.ids.count; i++)
        plan->sinks[job->output_count++] = read_output(plan, plan->outputs.ids.items[i]);
    if (plan->operator_state && neap_names_find(plan->outputs.ids, NEAP_LATE_OUTPUT) < 0)
        plan->sinks[job->output_count++] = read_output(plan, NEAP_LATE_OUTPUT);
    for (size_t i = 0; i < plan->repartitions.ids.count; i++) {
        const char *id = neap_draft_keep(plan->draft, neap_strdup(plan->repartitions.ids.items[i]));
        neap_fields fields = declaration(&plan->repartitions, id);
        neap_fields_allow(fields, NEAP_NAMES("id", "key", "value"));
        const char *topic = neap_draft_keep(plan->draft, neap_format("%s-%s", job->group, id));
        fields = with_overrides(fields, id, NEAP_NAMES(REPARTITION_OVERRIDES));
        neap_stream stream = read_stream(fields, NEAP_STREAM_REPARTITION, id, topic);
        json_decref(fields.object);
        add_source(plan, stream);
        plan->sinks[job->output_count++] = stream;
    }
    job->input_count = job->source_count;
}

static neap_store_spec read_store(neap_fields fields, const char *name)
{
    if (strncmp(name, "__", 2) == 0)
        neap_draft_fail(fields.draft, "%s: names that start with __ are Neap's own", fields.owner);
    neap_draft_check_topic(fields.draft, fields.owner, "the name", name);
    neap_fields_allow(fields, NEAP_NAMES("key", "value", "ttl_ms", "ttl_time"));
    neap_store_spec store = {.name = name};
    store.integer_keys = neap_fields_choice(fields, "key", 0, NEAP_NAMES("string", "integer"));
    store.value =
        neap_fields_serde(fields, "value", "msgpack", &(neap_stream){.role = NEAP_STREAM_CHANGELOG});
    store.ttl_ms = neap_fields_integer(fields, "ttl_ms", 0, 1, LONGEST_TTL_MS);
    store.ttl_in_event_time = neap_fields_choice(fields, "ttl_time", 0, NEAP_NAMES("processing", "event"));
    if (store.ttl_in_event_time && !store.ttl_ms)
        neap_draft_fail(fields.draft, "%s: ttl_time needs a ttl_ms", fields.owner);
    return store;
}

static int compare_stores(const void *a, const void *b)
{
    return strcmp(((const neap_store_spec *)a)->name, ((const neap_store_spec *)b)->name);
}

static void read_stores(layout *plan)
{
    const neap_serde string = neap_serde_named("string"), integer = neap_serde_named("integer");
    neap_draft *draft = plan->draft;
    neap_store_spec *stores = neap_draft_keep(draft, neap_alloc(plan->stores.ids.count + 2, sizeof *stores));
    size_t count = 0;
    for (; count < plan->stores.ids.count; count++) {
        const char *name = plan->stores.ids.items[count];
        stores[count] = read_store(declaration(&plan->stores, name), name);
    }
    if (plan->job->methods & NEAP_HAS_ON_TIMER)
        stores[count++] = (neap_store_spec){.name = NEAP_TIMER_STORE, .reserved = true, .value = string};
    if (plan->operator_state)
        stores[count++] = (neap_store_spec){
            .name = NEAP_OPERATOR_STORE, .reserved = true, .value = neap_serde_named("msgpack")};
    qsort(stores, count, sizeof *stores, compare_stores);

    for (neap_store_spec *store = stores; store < stores + count; store++) {
        char *topic = neap_draft_keep(draft, neap_format("%s-%s-changelog", plan->job->group, store->name));
        neap_draft_check_topic(draft, "the job", "the changelog topic", topic);
        store->source = add_source(plan, (neap_stream){.role = NEAP_STREAM_CHANGELOG,
                                                       .id = store->name,
                                                       .topic = topic,
                                                       .key = store->integer_keys ? integer : string,
                                                       .value = store->value,
                                                       .offset_default = NEAP_RESET_OLDEST,
                                                       .on_offset_gap = NEAP_RESET_OLDEST});
    }
    plan->job->stores = stores;
    plan->job->store_count = (int)count;
}

static int find_store(layout *plan, neap_fields table)
{
    const neap_job *job = plan->job;
    const char *name = neap_fields_text(table, "store", "");
    for (int i = 0; i < job->store_count; i++)
        if (!job->stores[i].reserved && strcmp(job->stores[i].name, name) == 0)
            return i;
    neap_draft_fail(plan->draft, "%s: '%s' is not among the job's stores; %s", table.owner, name,
                    neap_draft_suggest(plan->draft, name, plan->stores.ids));
    return -1;
}

static void read_remote_table(neap_fields fields, neap_table_spec *table)
{
    neap_fields_allow(fields, NEAP_NAMES("module", "cache"));
    table->kind = NEAP_TABLE_REMOTE;
    table->module = neap_fields_text(fields, "module", "");
    neap_fields cache = {fields.draft, neap_fields_map(fields, "cache", "{ size = 1000, ttl_ms = 60000 }"),
                         neap_draft_keep(fields.draft, neap_format("the cache of %s", fields.owner))};
    neap_fields_allow(cache, NEAP_NAMES("size", "ttl_ms"));
    table->cache_size = neap_fields_integer(cache, "size", cache.object ? 10000 : 0, 0, INT32_MAX);
    table->cache_ttl_ms = neap_fields_integer(cache, "ttl_ms", 0, 1, LONGEST_TTL_MS);
}

static neap_table_spec read_table(layout *plan, const char *id)
{
    neap_fields fields = declaration(&plan->tables, id);
    neap_table_spec table = {.id = id, .source = -1, .store = -1};
    neap_fields_allow(fields, NEAP_NAMES(TABLE_FIELDS, "global", "store", "module", "cache"));
    bool stored = json_object_get(fields.object, "store"), remote = json_object_get(fields.object, "module");
    if (stored + remote + (json_object_get(fields.object, "topic") != NULL) > 1)
        neap_draft_fail(plan->draft, "%s: give only one of topic, store and module", fields.owner);

    if (remote) {
        read_remote_table(fields, &table);
    } else if (stored) {
        neap_fields_allow(fields, NEAP_NAMES("store"));
        table.kind = NEAP_TABLE_STORE;
        table.store = find_store(plan, fields);
    } else {
        bool global = neap_fields_boolean(fields, "global", false);
        neap_stream source =
            read_declared(plan, fields, global ? NEAP_STREAM_GLOBAL_TABLE : NEAP_STREAM_TABLE, id,
                          NEAP_NAMES(TABLE_FIELDS, "global"));
        source.on_offset_gap = NEAP_RESET_OLDEST;
        table.kind = NEAP_TABLE_TOPIC;
        table.source = add_source(plan, source);
    }
    return table;
}

static void read_tables(layout *plan)
{
    neap_job *job = plan->job;
    neap_table_spec *tables =
        neap_draft_keep(plan->draft, neap_alloc(plan->tables.ids.count + 1, sizeof *tables));
    job->tables = tables;
    for (size_t i = 0; i < plan->tables.ids.count; i++)
        tables[job->table_count++] = read_table(plan, plan->tables.ids.items[i]);
}

static const char *noun_of(const neap_stream *stream)
{
    static const char *const nouns[] = {"input", "partition_by", "store", "table", "table", "output"};
    return nouns[stream->role];
}

/* The job's sources, then its outputs that are not sources too. */
static const neap_stream *stream_at(const layout *plan, size_t index)
{
    size_t sources = (size_t)plan->job->source_count;
    if (index < sources)
        return &plan->sources[index];
    size_t outputs = (size_t)plan->job->output_count - plan->repartitions.ids.count;
    return index - sources < outputs ? &plan->sinks[index - sources] : NULL;
}

static void check_pair(neap_draft *draft, const neap_stream *a, const neap_stream *b)
{
    bool internal = neap_stream_is_internal(a) || neap_stream_is_internal(b);
    bool alike = strcmp(noun_of(a), noun_of(b)) == 0 && a->role != NEAP_STREAM_OUTPUT;
    bool loops = b->takes_late && a->role != NEAP_STREAM_OUTPUT; /* A late message would come back late. */
    if ((internal || alike || loops) && a->topic && b->topic && strcmp(a->topic, b->topic) == 0)
        neap_draft_fail(draft, "%s '%s' and %s '%s' cannot share the topic '%s'", noun_of(a), a->id,
                        noun_of(b), b->id, a->topic);

    /* Stores are named apart from streams, and what is read apart from what is only written. */
    bool apart = a->role == NEAP_STREAM_CHANGELOG || b->role == NEAP_STREAM_CHANGELOG ||
                 (b->role == NEAP_STREAM_OUTPUT && !internal);
    if (!apart && strcmp(a->id, b->id) == 0)
        neap_draft_fail(draft, "%s '%s' and %s '%s' have the same id; rename one", noun_of(a), a->id,
                        noun_of(b), b->id);
}

static void check_stream_key(const layout *plan, const char *key, neap_names ids)
{
    neap_draft *draft = plan->draft;
    char *id = neap_draft_keep(draft, neap_strdup(key + strlen(STREAM_KEY_PREFIX)));
    char *field = strrchr(id, '.');
    if (!field) {
        neap_draft_fail(draft, "config key '%s' must have the form streams.<id>.<field>", key);
        return;
    }
    *field++ = '\0';

    int matches = 0;
    for (size_t i = 0; i < ids.count; i++)
        matches += strcmp(ids.items[i], id) == 0;
    bool repartition = neap_names_find(plan->repartitions.ids, id) >= 0;
    neap_names fields = repartition                                  ? NEAP_NAMES(REPARTITION_OVERRIDES)
                        : neap_names_find(plan->inputs.ids, id) >= 0 ? NEAP_NAMES(INPUT_FIELDS)
                        : neap_names_find(plan->tables.ids, id) >= 0 ? NEAP_NAMES(TABLE_FIELDS)
                                                                     : NEAP_NAMES(OUTPUT_FIELDS);
    if (matches == 0 && !repartition)
        neap_draft_fail(draft, "config key '%s': the job has no stream '%s'; %s", key, id,
                        neap_draft_suggest(draft, id, ids));
    else if (neap_names_find(fields, field) < 0)
        neap_draft_fail(draft, "config key '%s': '%s' has no field '%s'; %s", key, id, field,
                        neap_draft_suggest(draft, field, fields));
    else if (matches > 1 && neap_names_find(NEAP_NAMES(OUTPUT_FIELDS), field) >= 0)
        neap_draft_fail(draft, "config key '%s': '%s' is both read and written; rename one of the two", key,
                        id);
}

static void check_names(const layout *plan)
{
    neap_draft *draft = plan->draft;
    const neap_job *job = plan->job;
    size_t room = (size_t)job->source_count + (size_t)job->output_count;
    const char **ids = (const char **)neap_draft_keep(draft, neap_alloc(room, sizeof *ids));
    size_t count = 0;
    const neap_stream *stream;
    for (size_t i = 0; (stream = stream_at(plan, i)); i++) {
        for (size_t earlier = 0; earlier < i; earlier++)
            check_pair(draft, stream_at(plan, earlier), stream);
        if (!neap_stream_is_internal(stream))
            ids[count++] = stream->id;
    }
    for (size_t i = 0; i < job->setting_count; i++)
        if (strncmp(job->settings[i].key, STREAM_KEY_PREFIX, strlen(STREAM_KEY_PREFIX)) == 0)
            check_stream_key(plan, job->settings[i].key, (neap_names){ids, count});
}

/* The plan lists them; a map makes them a section like the others. */
static json_t *repartitions_by_id(neap_fields plan)
{
    json_t *list = neap_fields_list(plan, "repartitions"), *map = json_object();
    for (size_t i = 0; i < json_array_size(list); i++) {
        neap_fields entry = {plan.draft, json_array_get(list, i), "partition_by"};
        const char *id = neap_fields_text(entry, "id", "");
        if (json_object_get(map, id))
            neap_draft_fail(plan.draft, "partition_by '%s' is used twice; give each its own id", id);
        json_object_set(map, id, entry.object);
    }
    return map;
}

void neap_draft_read_streams(neap_draft *draft, neap_job *job, neap_fields planned)
{
    layout plan = {.draft = draft, .job = job};
    plan.inputs = declared_section(draft, "inputs", "input");
    plan.outputs = declared_section(draft, "outputs", "output");
    plan.stores = declared_section(draft, "stores", "store");
    plan.tables = declared_section(draft, "tables", "table");
    plan.repartitions = open_section(draft, "repartitions", "partition_by", repartitions_by_id(planned));
    plan.timestamps = neap_fields_map(planned, "timestamps", "{}");
    plan.looked_up = neap_fields_map(planned, "looked_up", "{}");
    plan.operator_state = neap_fields_boolean(planned, "operator_state", false);
    if (plan.inputs.ids.count == 0)
        neap_draft_fail(draft, "the job has no inputs; add one, as in inputs = { events = {} }");

    size_t sources = plan.inputs.ids.count + plan.repartitions.ids.count + plan.stores.ids.count + 2 +
                     plan.tables.ids.count;
    size_t sinks = plan.outputs.ids.count + plan.repartitions.ids.count + 1;
    job->sources = plan.sources = neap_draft_keep(draft, neap_alloc(sources, sizeof(neap_stream)));
    job->outputs = plan.sinks = neap_draft_keep(draft, neap_alloc(sinks, sizeof(neap_stream)));
    if (!draft->failed) {
        read_inputs_and_outputs(&plan);
        read_stores(&plan);
        read_tables(&plan);
    }
    if (!draft->failed)
        check_names(&plan);
    json_decref(plan.repartitions.fields.object);
}
