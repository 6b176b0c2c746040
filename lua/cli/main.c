/* Picks the command, and gives help. */
#include <fcntl.h>
#include <librdkafka/rdkafka.h>
#include <lua.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "command.h"
#include "neap/text.h"
#include "signals.h"

#define ROOM_FOR_THREADS (32 * NEAP_MIB)
#define ABOUT_JOB "JOB is a job file, a folder with a job.lua, or the JSON that `neap describe` prints.\n"

typedef struct {
    const char *name, *operand, *summary, *details;
    neap_flag_set flags;
    int (*run)(const neap_options *options); /* NULL for `test`, whose flags are busted's. */
} command;

static const command commands[] = {
    {"run", "JOB", "Run a job, on Kafka or on files",
     ABOUT_JOB "SIGHUP reloads its code. SIGTERM or SIGINT stops it cleanly, and a second one at once.\n"
               "--input, --output, --config and --set may be repeated; repeating an id adds a partition.\n\n"
               "Examples:\n"
               "  neap run my-job --input events=events.jsonl\n"
               "  neap run my-job --brokers localhost:9092 --watch\n",
     NEAP_FLAGS_RUN, neap_command_run},
    {"check", "JOB", "Load and validate a job, with no broker",
     ABOUT_JOB
     "Config values that hold ${...} are not expanded or judged, but for the schema registry's.\n"
     "If schema.registry.url is set, the job's schemas are checked against it; nothing is written.\n",
     NEAP_FLAGS_CONFIG, neap_command_check},
    {"describe", "JOB", "Print a job's descriptor as JSON",
     ABOUT_JOB "Secrets are masked, and ${...} is left as it is.\n", NEAP_FLAGS_CONFIG,
     neap_command_describe},
    {"test", "[ARGS]", "Run busted specs in Neap's own Lua", NULL, NEAP_FLAGS_NONE, NULL},
    {"new", "DIR", "Write a small job with a passing spec",
     "DIR must be new or empty. The job is named after it.\n", NEAP_FLAGS_NONE, neap_command_new},
};

/* When it was not asked for, it goes to standard error. */
static int give_overview(bool asked)
{
    neap_buffer help = {0};
    neap_buffer_printf(&help, "Neap is a stream processor for Kafka, with tasks in Lua.\n\n"
                              "Usage: neap COMMAND [ARGS]\n\n");
    for (const command *each = commands; each < commands + NEAP_COUNT(commands); each++)
        neap_buffer_printf(&help, "  %s %-*s %s\n", each->name, 14 - (int)strlen(each->name), each->operand,
                           each->summary);
    neap_buffer_printf(&help,
                       "  --version       Print the version\n\n"
                       "`neap COMMAND --help` lists a command's flags. To begin, try `neap new my-job`.\n"
                       "Exit status: 0 for a clean stop, 1 if the job failed, 2 for wrong usage or an "
                       "invalid job.");
    int status = asked ? neap_print("%s\n", help.data) : NEAP_EXIT_USAGE;
    if (!asked)
        neap_say("%s", help.data);
    neap_buffer_free(&help);
    return status;
}

static int explain(const command *chosen)
{
    neap_buffer flags = {0};
    neap_options_explain(&flags, chosen->flags);
    int status = neap_print("Usage: neap %s %s%s\n\n%s.\n\n%s\n%s", chosen->name, chosen->operand,
                            chosen->flags == NEAP_FLAGS_NONE ? "" : " [FLAGS]", chosen->summary, flags.data,
                            chosen->details);
    neap_buffer_free(&flags);
    return status;
}

static int dispatch(int count, char **arguments)
{
    const char *names[NEAP_COUNT(commands) + 2] = {"--help", "--version"};
    const command *chosen = NULL;
    for (size_t i = 0; i < NEAP_COUNT(commands); i++) {
        names[i + 2] = commands[i].name;
        chosen = strcmp(commands[i].name, arguments[0]) == 0 ? &commands[i] : chosen;
    }
    if (!chosen) {
        if (access(arguments[0], F_OK) == 0)
            neap_say("neap: unknown command '%s'; did you mean `neap run %s`?", arguments[0], arguments[0]);
        else
            neap_say("neap: unknown %s '%.*s'; did you mean '%s'?", *arguments[0] == '-' ? "flag" : "command",
                     (int)strcspn(arguments[0], "="), arguments[0],
                     neap_text_nearest(arguments[0], names, NEAP_COUNT(names)));
        neap_say("See `neap --help`.");
        return NEAP_EXIT_USAGE;
    }
    if (!chosen->run)
        return neap_command_test(count - 1, arguments + 1);

    neap_options options;
    neap_error error;
    int status = NEAP_EXIT_USAGE;
    if (neap_options_parse(&options, chosen->flags, chosen->operand, count, arguments, &error))
        status = options.help ? explain(chosen) : chosen->run(&options);
    else
        neap_say("neap: %s\nSee `neap %s --help`.", error.message, chosen->name);
    neap_options_free(&options);
    return status;
}

/* Were one closed, the next file to be opened would take its number, and the log might land in a store. */
static void ensure_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(NEAP_EXIT_FAILED);
}

/* Each task's local copy takes two descriptors, and the usual soft limit is 1,024. */
static void raise_open_files_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);
}

/* librdkafka aborts when a thread's stack cannot be mapped. Any other abort stays one. */
static void explain_abort(int number)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (mmap(NULL, ROOM_FOR_THREADS, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        neap_exit_out_of_memory();
    (void)raise(number);
}

int main(int count, char **arguments)
{
    ensure_standard_streams();
    raise_open_files_limit();
    (void)sigaction(SIGABRT, &(struct sigaction){.sa_handler = explain_abort, .sa_flags = SA_RESETHAND},
                    NULL);
    neap_signals_survive_write_errors();
    if (count < 2)
        return give_overview(false);

    const char *first = arguments[1];
    if (strcmp(first, "--version") == 0)
        return neap_print("neap " NEAP_VERSION " (" LUA_RELEASE ", librdkafka %s)\n", rd_kafka_version_str());
    if (strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 && strcmp(first, "help") != 0)
        return dispatch(count - 1, arguments + 1);
    return count > 2 ? dispatch(2, (char *[]){arguments[2], "--help", NULL}) : give_overview(true);
}
