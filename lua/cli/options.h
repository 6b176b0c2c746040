/* The flags of the commands, parsed and checked against each other. They borrow the arguments' text. */
#ifndef NEAP_CLI_OPTIONS_H
#define NEAP_CLI_OPTIONS_H

#include "neap/systems.h"

/* Each takes the flags of those before it, and more. */
typedef enum { NEAP_FLAGS_NONE, NEAP_FLAGS_CONFIG, NEAP_FLAGS_RUN } neap_flag_set;

typedef enum { NEAP_UNTIL_END, NEAP_UNTIL_CAUGHT_UP, NEAP_UNTIL_NEVER } neap_until;

typedef struct {
    bool help;           /* If set, the rest may be incomplete. */
    const char *operand; /* JOB or DIR */
    neap_overrides *overrides;
    const char *brokers, *state_dir, *admin; /* NULL when not given. */
    neap_until until;
    bool watch;
    int32_t create_topics;
    neap_files_options files;
} neap_options;

/* `arguments` starts with the command's name. Free the options even after a failure. */
bool neap_options_parse(neap_options *options, neap_flag_set set, const char *operand_name, int count,
                        char **arguments, neap_error *error);
void neap_options_free(neap_options *options);

/* Appends a line of help for each flag. */
void neap_options_explain(neap_buffer *help, neap_flag_set set);

#endif
