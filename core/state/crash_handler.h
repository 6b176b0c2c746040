/* LMDB trusts its pages, so a damaged one can make it fault or fail an assertion. This lets the process say
 * why before it exits; it never goes on. Any other fault goes to the handler that was there before. Used by
 * one thread at a time. */
#ifndef NEAP_CRASH_HANDLER_H
#define NEAP_CRASH_HANDLER_H

#include <lmdb.h>

/* Installs the signal handlers, unless they are in place, and the environment's callback for assertions. */
void neap_crash_handler_install(MDB_env *env);
/* From now on a crash of this thread calls `exit_with`, which must not return. NULL ends that. Makes no
 * system call. */
void neap_crash_handler_set(void (*exit_with)(void *argument), void *argument);

#endif
