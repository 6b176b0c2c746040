/* `neap run`: opens what a container needs, and drives it until it is done. */
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "command.h"
#include "host.h"
#include "late.h"
#include "neap/admin.h"
#include "neap/schema_registry.h"
#include "neap/state_folder.h"
#include "progress.h"
#include "signals.h"
#include "watch.h"

#define BUSY_LOOK_MS 25 /* How often a loop with a backlog looks for saved files. */
#define CLOSE_S 10
#define LOOKUP_PATIENCE_MS 30000 /* How long a reload waits to hear about its outputs. */

static const neap_clock machine_clock;

typedef struct {
    const neap_options *options;
    neap_lua_options code;
    neap_job_options config;
    int signals;
    neap_watch *watch;
    neap_state_folder folder; /* Its path is NULL when none is claimed. */
    char generated_id[NEAP_ID_SIZE];
    neap_system *system;
    neap_network *network;
    neap_container *container;
    neap_loaded next; /* Code that waits to hear about its outputs; its host is NULL when there is none. */
    int64_t next_load_us, next_by_ms;
    neap_progress progress;
    neap_error error;
} run;

static int64_t now_ms(void)
{
    return neap_clock_monotonic_ms(&machine_clock);
}

static const char *processor_id(const run *self, const neap_job *job)
{
    return job->processor_id ? job->processor_id : self->generated_id;
}

/* Whether any output goes to standard output. */
static bool prints_data(const neap_options *options, const neap_job *job)
{
    for (int i = 0; !options->brokers && i < job->output_count; i++) {
        bool named = false;
        for (size_t j = 0; j < options->files.output_count; j++) {
            const neap_file_binding *binding = &options->files.outputs[j];
            if (strcmp(binding->path, "-") == 0 || strcmp(binding->path, "/dev/stdout") == 0)
                return true;
            named = named || strcmp(binding->id, job->outputs[i].id) == 0;
        }
        if (!named && job->outputs[i].role == NEAP_STREAM_OUTPUT && !job->outputs[i].takes_late)
            return true;
    }
    return false;
}

static bool check_clients(const neap_job *job, neap_error *error)
{
    if (!neap_kafka_check(job, error) || !neap_schema_registry_check_settings(job, error))
        return false;
    const char *url = neap_job_setting(job, "schema.registry.url");
    for (int i = 0; i < job->source_count + job->output_count && !(url && *url); i++) {
        const neap_stream *stream = neap_job_stream(job, i);
        if (neap_stream_uses_registry(stream))
            return neap_fail(
                error,
                "'%s' has its schemas in a registry, so set schema.registry.url; or for bare bytes, "
                "give its serde registry = false",
                stream->id);
    }
    return true;
}

static bool load(run *self, neap_loaded *loaded)
{
    return neap_load(loaded, &self->code, &self->config,
                     self->options->brokers ? check_clients : neap_kafka_check, &self->error);
}

static bool can_finish_reload(const run *self)
{
    return self->next.host && !neap_stop_asked &&
           (now_ms() >= self->next_by_ms ||
            !neap_container_awaits_outputs(self->container, self->next.job)) &&
           !neap_container_drain(self->container);
}

/* The old code runs on for as long as the brokers are asked, so that is no part of the pause. */
static void finish_reload(run *self)
{
    if (!can_finish_reload(self))
        return;
    neap_loaded next = self->next;
    self->next = (neap_loaded){0};
    int64_t began_us = neap_real_us() - self->next_load_us;
    if (neap_container_reload(self->container, next.job, next.host, began_us, &self->error)) {
        neap_log_configure(next.job->log_level, next.job->log_json);
        neap_watch_narrow(self->watch, neap_container_host(self->container));
    }
}

static void begin_reload(run *self)
{
    int64_t began_us = neap_real_us();
    const neap_job *running = neap_container_job(self->container);
    self->code.timeout_ms = running->callback_timeout_ms;
    self->code.memory_mb = running->lua_memory_mb;

    neap_unload(&self->next);
    if (!load(self, &self->next)) {
        neap_container_refuse_reload(self->container, self->error.message, began_us);
        return;
    }
    neap_container_forget_refusals(self->container);
    self->next_load_us = neap_real_us() - began_us;
    self->next_by_ms = now_ms() + LOOKUP_PATIENCE_MS;
}

static void sleep_until(run *self, int64_t deadline_ms)
{
    int64_t start_ms = now_ms();
    int timeout_ms = deadline_ms == NEAP_NEVER ? -1
                     : deadline_ms <= start_ms ? 0
                                               : (int)neap_time_earlier(deadline_ms - start_ms, INT_MAX);
    struct pollfd sources[] = {{.fd = self->signals, .events = POLLIN},
                               {.fd = neap_watch_descriptor(self->watch), .events = POLLIN},
                               {.fd = self->system->descriptor, .events = POLLIN},
                               {.fd = self->network->descriptor, .events = POLLIN}};
    int64_t began_us = neap_real_us();
    int ready = poll(sources, NEAP_COUNT(sources), timeout_ms);
    (void)neap_container_note_sleep(self->container, neap_real_us() - began_us);
    if (ready <= 0)
        return;
    eventfd_t signal_count;
    if (sources[0].revents)
        (void)eventfd_read(self->signals, &signal_count);
    if (sources[1].revents)
        neap_watch_read(self->watch, now_ms());
}

static int64_t code_deadline_ms(const run *self)
{
    return neap_time_earlier(neap_watch_quiet_ms(self->watch),
                             self->next.host && self->next_by_ms > now_ms() ? self->next_by_ms : NEAP_NEVER);
}

/* Reloads if that is asked for or due. */
static void tend_code(run *self)
{
    if (neap_reload_asked) {
        neap_reload_asked = 0;
        (void)neap_watch_take_changes(self->watch);
        begin_reload(self);
    } else if (self->watch && neap_watch_quiet_ms(self->watch) <= now_ms()) {
        neap_watch_read(self->watch, now_ms()); /* A long call may have kept us from hearing of more. */
        if (neap_watch_quiet_ms(self->watch) <= now_ms() && neap_watch_take_changes(self->watch))
            begin_reload(self);
    }
    finish_reload(self);
}

static void drive(run *self)
{
    bool stopping = false;
    int64_t next_look_ms = 0;
    if (self->watch)
        neap_log(NEAP_LOG_INFO, "watching the job's code: save a file to change it");
    for (;;) {
        if (neap_stop_asked && !stopping) {
            stopping = true;
            if (self->progress.on_terminal)
                neap_log(NEAP_LOG_INFO, "stopping; press Ctrl-C again to exit at once");
            neap_container_stop(self->container);
        }
        int64_t deadline_ms = neap_container_step(self->container);
        if (neap_container_is_done(self->container))
            return;

        int64_t at_ms = now_ms();
        int64_t redraw_ms = neap_progress_update(&self->progress, self->container, at_ms);
        int64_t measure_ms = neap_container_note_sleep(self->container, 0);
        if (deadline_ms != NEAP_AT_ONCE && !can_finish_reload(self) &&
            !neap_container_needs_step(self->container)) {
            int64_t own_ms = neap_time_earlier(redraw_ms, stopping ? NEAP_NEVER : code_deadline_ms(self));
            sleep_until(self, neap_time_earlier(deadline_ms, neap_time_earlier(own_ms, measure_ms)));
        } else if (self->watch && at_ms >= next_look_ms) {
            next_look_ms = at_ms + BUSY_LOOK_MS;
            neap_watch_read(self->watch, at_ms);
        }
        if (!neap_stop_asked)
            tend_code(self);
    }
}

/* The caller frees it. NULL if there is nowhere to put it. */
static char *state_root(const neap_options *options)
{
    /* On files the local state is the only copy, so a run on Kafka must not take it for a stale cache. */
    if (options->state_dir)
        return neap_format("%s%s", options->state_dir, options->brokers ? "" : "/files");
    const char *state_home = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (state_home && *state_home == '/')
        return neap_format("%s/neap", state_home);
    return home && *home ? neap_format("%s/.local/state/neap", home) : NULL;
}

static bool claim_folder(run *self, const neap_job *job)
{
    const neap_options *options = self->options;
    char *root = state_root(options);
    if (!root)
        return neap_fail(&self->error,
                         "there is no home folder to keep local state in; give --state-dir DIR");
    bool claimed =
        neap_state_folder_claim(&self->folder, root, job->group, options->brokers != NULL, &self->error);
    if (!claimed)
        self->folder.path = NULL;
    free(root);
    return claimed;
}

static int log_failure(const run *self)
{
    neap_log(NEAP_LOG_ERROR, "%s", self->error.message);
    return NEAP_EXIT_FAILED;
}

/* Leaves `system` NULL, and returns the exit status, if the run ends here. */
static int open_system(run *self, const neap_job *job)
{
    const neap_options *options = self->options;
    if (!options->brokers && options->files.input_count == 0) {
        neap_say("neap: there is nothing to read; give a file with --input %s=PATH, or Kafka with --brokers "
                 "HOST:PORT",
                 job->sources[0].id);
        return NEAP_EXIT_USAGE;
    }
    bool needs_folder =
        options->brokers ? job->store_count > 0 || job->exactly_once : options->state_dir != NULL;
    bool has_topic_tables = job->source_count > job->input_count + job->store_count;
    if (!needs_folder && options->brokers && has_topic_tables && !claim_folder(self, job))
        neap_log(NEAP_LOG_WARN, "%s. Until then, tables are read afresh at each start", self->error.message);
    if (needs_folder && !claim_folder(self, job))
        return log_failure(self);

    bool usage = false;
    if (options->brokers) {
        neap_kafka_options kafka = {.brokers = options->brokers,
                                    .processor_id = processor_id(self, job),
                                    .folder = self->folder.path ? &self->folder : NULL,
                                    .create_topics = options->create_topics,
                                    .bounded = options->until != NEAP_UNTIL_NEVER,
                                    .interrupted = &neap_stop_asked};
        self->system = neap_kafka_open(job, &kafka, &self->error);
    } else {
        neap_files_options files = options->files;
        files.state_folder = self->folder.path;
        files.interrupted = &neap_stop_asked;
        self->system = neap_files_open(job, &files, &usage, &self->error);
    }
    if (self->system || neap_stop_asked)
        return NEAP_EXIT_CLEAN;
    return usage ? neap_complain(NEAP_EXIT_USAGE, &self->error) : log_failure(self);
}

static int run_container(run *self, neap_loaded *loaded)
{
    const neap_options *options = self->options;
    bool bounded = options->until != NEAP_UNTIL_NEVER;
    self->progress = neap_progress_begin(loaded->job, bounded, prints_data(options, loaded->job), now_ms());
    neap_divert_stdout(true);
    self->network = neap_network_open();
    self->container = neap_container_create(
        &(neap_container_options){.job = loaded->job,
                                  .host = loaded->host,
                                  .system = self->system,
                                  .network = self->network,
                                  .clock = &machine_clock,
                                  .processor_id = processor_id(self, loaded->job),
                                  .state_folder = self->folder.path,
                                  .stop_at_head = options->until == NEAP_UNTIL_CAUGHT_UP});

    int status;
    neap_admin *admin =
        options->admin ? neap_admin_start(options->admin, self->container, &self->error) : NULL;
    if (options->admin && !admin) {
        status = log_failure(self);
    } else {
        drive(self);
        neap_unload(&self->next);
        const char *failure = neap_container_failure(self->container);
        /* A closed pipe fails with no message, and does not excuse an error that came before it. */
        bool pipe_closed = failure && !*failure && !options->brokers && neap_files_pipe_closed(self->system);
        status = failure && !pipe_closed ? NEAP_EXIT_FAILED : NEAP_EXIT_CLEAN;
        neap_progress_end(&self->progress, self->container, !pipe_closed, now_ms());
        if (bounded && !pipe_closed)
            neap_report_late(self->container, options, self->progress.on_terminal);
        if (options->watch && bounded && status == NEAP_EXIT_CLEAN && !neap_stop_asked && !pipe_closed)
            neap_log(NEAP_LOG_INFO, "the input has ended; add --until never to go on watching");
    }
    if (admin)
        neap_admin_stop(admin);
    /* Some calls into librdkafka have no time limit, such as those that wait for a name server. */
    neap_signals_exit_after(options->brokers ? CLOSE_S : 0, status);
    neap_container_destroy(self->container);
    neap_signals_exit_after(0, status);
    return status;
}

static int load_and_run(run *self)
{
    neap_loaded loaded;
    neap_divert_stdout(true);
    bool valid = load(self, &loaded);
    neap_divert_stdout(false); /* For the file system to take its own copy. */
    if (!valid)
        return neap_complain(NEAP_EXIT_USAGE, &self->error);

    neap_log_configure(loaded.job->log_level, loaded.job->log_json);
    neap_log_show_private(!self->options->brokers);
    int status = open_system(self, loaded.job);
    if (self->system)
        return run_container(self, &loaded);
    neap_unload(&loaded);
    return status;
}

int neap_command_run(const neap_options *options)
{
    run self = {.options = options, .signals = neap_signals_listen()};
    if (options->watch && !(self.watch = neap_watch_create(&self.error)))
        return neap_complain(NEAP_EXIT_FAILED, &self.error);
    self.code = (neap_lua_options){.path = options->operand,
                                   .clock = &machine_clock,
                                   .before_open = neap_watch_add,
                                   .before_open_argument = self.watch};
    self.config =
        (neap_job_options){.overrides = options->overrides,
                           .expand = true,
                           .hold_by_default = options->watch && !options->brokers,
                           .registers = options->create_topics,
                           .schemas = options->brokers ? NEAP_SCHEMAS_ON_WIRE : NEAP_SCHEMAS_AS_JSON};
    neap_text_random_id(self.generated_id);

    int status = load_and_run(&self);
    if (self.folder.path)
        neap_state_folder_release(&self.folder);
    neap_watch_destroy(self.watch);
    return status;
}
