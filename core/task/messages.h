/* Gives a task's messages to its `process`: in one run while none waits, and else each from the lookahead. */
#ifndef NEAP_MESSAGES_H
#define NEAP_MESSAGES_H

#include "call.h"
#include "flush.h"

/* The run of messages under way. */
typedef struct {
    int64_t quota;
    neap_supply supply;
} neap_message_run;

/* Processes at most `quota`, and takes their number from it. Returns what is left to read. */
neap_supply neap_messages_process(neap_task *task, int64_t *quota);
/* For a task whose next call waits: lets later messages run ahead. Returns what counts as left to read. */
neap_supply neap_messages_await_next(neap_task *task);

#endif
