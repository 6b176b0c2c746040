/* Reads a descriptor from the top, and refuses what cannot work together. */
#include "draft.h"

#define DESCRIPTOR_VERSION 1
#define DEAD_LETTER_KEY "task.dead.letter.stream"
#define USERS_FIELDS                                                                                         \
    "name", "task", "streams", "inputs", "outputs", "stores", "tables", "config", "container_context",       \
        "task_context"

static void read_top(neap_fields top, neap_job *job)
{
    int64_t version = neap_fields_integer(top, "version", DESCRIPTOR_VERSION, 1, INT32_MAX);
    if (version > DESCRIPTOR_VERSION)
        neap_draft_fail(top.draft,
                        "the job's descriptor has version %d, and this Neap reads up to %d; upgrade it",
                        (int)version, DESCRIPTOR_VERSION);

    /* What the host adds is left out, so that it is never suggested. */
    neap_fields written = {top.draft, json_copy(top.object), top.owner};
    json_object_del(written.object, "version");
    json_object_del(written.object, "directory");
    json_object_del(written.object, "plan");
    neap_fields_allow(written, NEAP_NAMES(USERS_FIELDS));
    json_decref(written.object);

    job->name = neap_fields_text(top, "name", "");
    if (!*job->name)
        neap_draft_fail(top.draft, "the job has no name; add one, as in name = \"my-job\"");
    neap_draft_check_topic(top.draft, top.owner, "the name", job->name);
    job->task_module = neap_fields_text(top, "task", NULL);
    job->streams_module = neap_fields_text(top, "streams", NULL);
    job->container_context = neap_fields_text(top, "container_context", NULL);
    job->task_context = neap_fields_text(top, "task_context", NULL);
    if (job->task_module && job->streams_module)
        neap_draft_fail(top.draft, "the job has both 'task' and 'streams'; keep one");
    if (!job->task_module && !job->streams_module)
        neap_draft_fail(top.draft, "the job has neither 'task' nor 'streams'; name a module in one of them");
}

static void read_methods(neap_fields plan, neap_job *job)
{
    neap_names by_bit = NEAP_NAMES("put", "window", "flush", "pre_commit", "on_timer", "on_input_end");
    json_t *methods = neap_fields_list(plan, "methods");
    bool processes = false;
    for (size_t i = 0; i < json_array_size(methods); i++) {
        const char *method = json_string_value(json_array_get(methods, i));
        int bit = method ? neap_names_find(by_bit, method) : -1;
        job->methods |= bit < 0 ? 0 : 1U << bit;
        processes = processes || (method && strcmp(method, "process") == 0);
    }
    bool puts = job->methods & NEAP_HAS_PUT;
    if (job->task_module && json_object_get(plan.object, "methods") && processes == puts)
        neap_draft_fail(plan.draft, "task '%s' has %s; it needs exactly one of them", job->task_module,
                        puts ? "both process and put" : "neither process nor put");
}

static void read_dead_letters(neap_draft *draft, neap_job *job)
{
    if (job->on_error == NEAP_POLICY_DEAD_LETTER && !json_object_get(draft->settings, DEAD_LETTER_KEY))
        neap_draft_fail(draft, "task.on.error is dead_letter, so " DEAD_LETTER_KEY " must name an output");
    const char *id = neap_fields_text((neap_fields){draft, draft->resolved, "config"}, DEAD_LETTER_KEY, NULL);
    neap_names outputs = neap_draft_keys(draft, json_object_get(draft->descriptor, "outputs"));
    job->dead_letter_output = id ? neap_names_find(outputs, id) : -1;
    if (id && job->dead_letter_output < 0)
        neap_draft_fail(draft, DEAD_LETTER_KEY ": '%s' is not among the job's outputs; %s", id,
                        neap_draft_suggest(draft, id, outputs));
    else if (id && !job->outputs[job->dead_letter_output].topic)
        neap_draft_fail(draft, DEAD_LETTER_KEY ": output '%s' needs a topic of its own", id);
}

static void check_checkpoints(neap_draft *draft, const neap_job *job)
{
    if (job->exactly_once && job->commit_ms < 0)
        neap_draft_fail(draft,
                        "task.commit.ms=-1 cannot be used with exactly_once, where output appears only "
                        "at a commit; set an interval");
    const char *conflict = job->exactly_once                  ? "exactly_once"
                           : job->methods & NEAP_HAS_ON_TIMER ? "durable timers (on_timer)"
                           : job->store_count > 0             ? "stores"
                                                              : NULL;
    if (conflict && job->methods & NEAP_HAS_PRE_COMMIT)
        neap_draft_fail(draft,
                        "pre_commit cannot be used with %s: the records that it holds back would take effect "
                        "twice. Write them out in flush instead",
                        conflict);
}

neap_job *neap_job_parse(neap_bytes descriptor_json, const neap_job_options *options, neap_error *error)
{
    json_t *descriptor = neap_fields_parse(descriptor_json, "the job's descriptor", error);
    if (!descriptor)
        return NULL;
    neap_draft *draft = neap_draft_begin(descriptor, options, error);
    neap_fields top = {draft, descriptor, "the job"};
    neap_job job = {0};
    neap_draft_layer_config(draft); /* First, so that secrets are hidden from any later error. */
    read_top(top, &job);
    neap_draft_read_config(draft, &job, options->hold_by_default);
    neap_fields plan = {draft, neap_fields_map(top, "plan", "{}"), "the job's plan"};
    read_methods(plan, &job);
    neap_draft_read_streams(draft, &job, plan);
    neap_draft_read_operators(draft, &job, plan);
    if (!draft->failed) {
        read_dead_letters(draft, &job);
        check_checkpoints(draft, &job);
    }
    return neap_draft_finish(draft, &job);
}
