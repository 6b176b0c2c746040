#include "options.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#include "host.h"
#include "neap/admin.h"
#include "neap/text.h"

#define CONFIG_FILE_LIMIT (16 * NEAP_MIB)
#define PARTITION_LIMIT 100000
#define FIRST_FLAG 256 /* getopt's codes, past those of letters. */
#define OPERAND 1

typedef enum {
    BROKERS,
    CREATE_TOPICS,
    INPUT,
    INPUT_FORMAT,
    PARTITIONS,
    OUTPUT,
    OUTPUT_FORMAT,
    UNTIL,
    WATCH,
    STATE_DIR,
    ADMIN,
    CONFIG,
    SET,
    HELP,
    FLAG_COUNT
} flag_id;

static const struct {
    const char *name, *value; /* A value of the form a|b lists the choices, in the order of their enum. */
    neap_flag_set set;
    const char *help;
} flags[FLAG_COUNT] = {
    {"--brokers", "HOST:PORT,...", NEAP_FLAGS_RUN, "run on Kafka; without it, streams are files"},
    {"--create-topics", "N", NEAP_FLAGS_RUN, "create missing topics with N partitions, and schemas"},
    {"--input", "ID=PATH", NEAP_FLAGS_RUN, "read an input or table from a file, or - for stdin"},
    {"--input-format", "values|records|kcat", NEAP_FLAGS_RUN, "what an input line is (default: values)"},
    {"--partitions", "N", NEAP_FLAGS_RUN, "how many a dumped topic has (default: inferred)"},
    {"--output", "ID=PATH", NEAP_FLAGS_RUN, "write an output to a file (default: stdout)"},
    {"--output-format", "values|records", NEAP_FLAGS_RUN, "what an output line is (default: records)"},
    {"--until", "end|caught-up|never", NEAP_FLAGS_RUN, "when to stop (default: end; on Kafka, never)"},
    {"--watch", NULL, NEAP_FLAGS_RUN, "reload the code when it is saved"},
    {"--state-dir", "DIR", NEAP_FLAGS_RUN, "keep local state here; on files, resume from it"},
    {"--admin", "[HOST:]PORT", NEAP_FLAGS_RUN, "serve metrics, health and a status page"},
    {"--config", "FILE.json", NEAP_FLAGS_CONFIG, "config keys, over those of the job file"},
    {"--set", "KEY=VALUE", NEAP_FLAGS_CONFIG, "one config key, over all others"},
    {"--help", NULL, NEAP_FLAGS_NONE, "show this help"},
};

typedef struct {
    neap_options *options;
    const char *command;
    neap_flag_set set;
    bool given[FLAG_COUNT];
    const char **assignments; /* Those of --set, which are applied last wherever they stand. */
    size_t assignment_count;
    neap_file_binding *inputs, *outputs;
    neap_error *error;
} parser;

void neap_options_explain(neap_buffer *help, neap_flag_set set)
{
    for (flag_id id = 0; id < FLAG_COUNT; id++) {
        if (flags[id].set > set)
            continue;
        char *form = neap_format("%s %s", flags[id].name, flags[id].value ? flags[id].value : "");
        neap_buffer_printf(help, "  %-*s %s\n", set == NEAP_FLAGS_RUN ? 35 : 19, form, flags[id].help);
        free(form);
    }
}

static bool refuse_value(const parser *parse, flag_id id, const char *value)
{
    return neap_fail(parse->error, "%s takes %s, not '%s'", flags[id].name, flags[id].value, value);
}

/* -1 if it is none of the flag's choices. */
static int choose(const parser *parse, flag_id id, const char *value)
{
    const char *choice = flags[id].value;
    for (int index = 0; *choice; index++) {
        size_t size = strcspn(choice, "|");
        if (neap_bytes_equal((neap_bytes){choice, size}, neap_bytes_of(value)))
            return index;
        choice += size + (choice[size] == '|');
    }
    (void)refuse_value(parse, id, value);
    return -1;
}

static bool bind_file(parser *parse, flag_id id, const char *value)
{
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || !equals[1])
        return refuse_value(parse, id, value);
    neap_files_options *files = &parse->options->files;
    neap_file_binding *binding =
        id == INPUT ? &parse->inputs[files->input_count++] : &parse->outputs[files->output_count++];
    *binding = (neap_file_binding){neap_format("%.*s", (int)(equals - value), value), equals + 1};
    return true;
}

static bool add_config_file(parser *parse, const char *path)
{
    neap_buffer json = {0};
    bool added =
        neap_read_whole_file(path, CONFIG_FILE_LIMIT, &json)
            ? neap_overrides_add_json(parse->options->overrides, neap_buffer_bytes(&json), path, parse->error)
            : neap_fail(parse->error, "--config: cannot read %s: %s", path, strerror(errno));
    neap_buffer_free(&json);
    return added;
}

static bool add_assignment(parser *parse, const char *value)
{
    /* Only the start is shown, since a secret may follow a mistyped sign. */
    if (!strchr(value, '=') || *value == '=')
        return neap_fail(parse->error, "--set takes KEY=VALUE, not '%.*s%s'", (int)strcspn(value, "=: "),
                         value, strpbrk(value, "=: ") ? "..." : "");
    parse->assignments[parse->assignment_count++] = value;
    return true;
}

static bool read_partitions(parser *parse, flag_id id, const char *value, int32_t *count)
{
    char *end;
    long partitions = strtol(value, &end, 10);
    int limit = id == PARTITIONS ? NEAP_KCAT_PARTITION_LIMIT : PARTITION_LIMIT;
    if (*end || partitions < 1 || partitions > limit)
        return neap_fail(parse->error, "%s takes a number of partitions from 1 to %d, not '%s'",
                         flags[id].name, limit, value);
    *count = (int32_t)partitions;
    return true;
}

static bool take_flag(parser *parse, flag_id id, const char *value)
{
    neap_options *options = parse->options;
    parse->given[id] = true;
    int choice = 0;
    switch (id) {
    case BROKERS:
        options->brokers = value;
        break;
    case CREATE_TOPICS:
        return read_partitions(parse, id, value, &options->create_topics);
    case PARTITIONS:
        return read_partitions(parse, id, value, &options->files.partitions);
    case INPUT:
    case OUTPUT:
        return bind_file(parse, id, value);
    case INPUT_FORMAT:
        options->files.input_format = choice = choose(parse, id, value);
        break;
    case OUTPUT_FORMAT:
        options->files.output_format = choice = choose(parse, id, value);
        break;
    case UNTIL:
        options->until = choice = choose(parse, id, value);
        break;
    case WATCH:
        options->watch = true;
        break;
    case STATE_DIR:
        options->state_dir = value;
        break;
    case ADMIN:
        options->admin = value;
        return neap_admin_check(value, parse->error);
    case CONFIG:
        return add_config_file(parse, value);
    case SET:
        return add_assignment(parse, value);
    default:
        options->help = true;
    }
    return choice >= 0;
}

/* getopt would take any abbreviation, which a later flag could make ambiguous; so the name must be whole. */
static bool read_flag(parser *parse, const char *argument, int code)
{
    const char *names[FLAG_COUNT];
    size_t name_count = 0;
    char *name = neap_format("%.*s", (int)strcspn(argument, "="), argument);
    flag_id found = strcmp(name, "-h") == 0 ? HELP : FLAG_COUNT;
    for (flag_id id = 0; id < FLAG_COUNT; id++) {
        found = strcmp(flags[id].name, name) == 0 ? id : found;
        if (flags[id].set <= parse->set)
            names[name_count++] = flags[id].name;
    }
    if (found == FLAG_COUNT)
        neap_error_set(parse->error, "unknown flag '%s'; did you mean '%s'?", name,
                       neap_text_nearest(name, names, name_count));
    free(name);
    if (found == FLAG_COUNT)
        return false;

    if (flags[found].set > parse->set)
        return neap_fail(parse->error, "%s is a flag of `neap run`, not of `neap %s`", flags[found].name,
                         parse->command);
    if (!flags[found].value)
        return code == '?' ? neap_fail(parse->error, "%s takes no value", flags[found].name)
                           : take_flag(parse, found, "");
    if (code == ':' || !*optarg || strncmp(optarg, "--", 2) == 0)
        return neap_fail(parse->error, "%s needs a value: %s", flags[found].name, flags[found].value);
    return take_flag(parse, found, optarg);
}

static bool take_operand(parser *parse, const char *operand)
{
    if (parse->options->operand)
        return neap_fail(parse->error, "unexpected argument '%.*s%s' after '%s'", (int)strcspn(operand, "="),
                         operand, strchr(operand, '=') ? "=..." : "", parse->options->operand);
    parse->options->operand = operand;
    return true;
}

static bool read_arguments(parser *parse, int count, char **arguments)
{
    struct option known[FLAG_COUNT + 1] = {0};
    for (flag_id id = 0; id < FLAG_COUNT; id++)
        known[id] = (struct option){flags[id].name + 2, flags[id].value ? required_argument : no_argument,
                                    NULL, FIRST_FLAG + (int)id};
    while (!parse->options->help) {
        const char *argument = arguments[optind];
        int code = getopt_long(count, arguments, "-:h", known, NULL);
        if (code == -1)
            break;
        if (!(code == OPERAND ? take_operand(parse, argument) : read_flag(parse, argument, code)))
            return false;
    }
    while (!parse->options->help && optind < count)
        if (!take_operand(parse, arguments[optind++]))
            return false;
    return true;
}

static bool check_run_flags(parser *parse)
{
    neap_options *options = parse->options;
    for (flag_id id = INPUT; id <= OUTPUT_FORMAT; id++)
        if (options->brokers && parse->given[id])
            return neap_fail(parse->error, "%s is for files, and --brokers for Kafka; use only one of them",
                             flags[id].name);
    if (!options->brokers && parse->given[CREATE_TOPICS])
        return neap_fail(parse->error, "--create-topics needs --brokers");
    if (parse->given[PARTITIONS] && options->files.input_format != NEAP_FORMAT_KCAT)
        return neap_fail(parse->error, "--partitions needs --input-format kcat; in other formats, repeat "
                                       "--input with a file for each partition");
    if (!parse->given[UNTIL])
        options->until = options->brokers ? NEAP_UNTIL_NEVER : NEAP_UNTIL_END;
    options->files.follow = options->until == NEAP_UNTIL_NEVER;
    return true;
}

bool neap_options_parse(neap_options *options, neap_flag_set set, const char *operand_name, int count,
                        char **arguments, neap_error *error)
{
    parser parse = {.options = options, .command = arguments[0], .set = set, .error = error};
    parse.assignments = (const char **)neap_alloc((size_t)count, sizeof *parse.assignments);
    parse.inputs = neap_alloc((size_t)count, sizeof *parse.inputs);
    parse.outputs = neap_alloc((size_t)count, sizeof *parse.outputs);
    *options = (neap_options){
        .overrides = neap_overrides_create(),
        .files = {.inputs = parse.inputs, .outputs = parse.outputs, .output_format = NEAP_FORMAT_RECORDS}};

    bool valid = read_arguments(&parse, count, arguments);
    for (size_t i = 0; i < parse.assignment_count; i++) {
        char *key = neap_strdup(parse.assignments[i]), *equals = strchr(key, '=');
        *equals = '\0';
        neap_overrides_set(options->overrides, key, equals + 1);
        free(key);
    }
    free((void *)parse.assignments);

    if (!valid || options->help)
        return valid;
    if (!options->operand || !*options->operand)
        return neap_fail(error, "`neap %s` needs a %s", parse.command, operand_name);
    return set != NEAP_FLAGS_RUN || check_run_flags(&parse);
}

static void free_bindings(const neap_file_binding *bindings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free((void *)bindings[i].id);
    free((void *)bindings);
}

void neap_options_free(neap_options *options)
{
    free_bindings(options->files.inputs, options->files.input_count);
    free_bindings(options->files.outputs, options->files.output_count);
    neap_overrides_destroy(options->overrides);
}
