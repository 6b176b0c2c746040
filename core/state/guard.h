/* Runs code that reads a mapped file which may be damaged, and survives the faults that this can cause. Used
 * by one thread at a time. Any other fault goes to the handler that was there before. */
#ifndef NEAP_GUARD_H
#define NEAP_GUARD_H

#include <lmdb.h>
#include <stdbool.h>

/* Installs the signal handlers, unless they are in place. Call it before opening a file. */
void neap_guard_install(void);
/* False if `work` was cut short, so it must keep all that needs freeing in `argument`. Makes no system call,
 * and may be nested. */
bool neap_guard_run(void (*work)(void *argument), void *argument);
/* For mdb_env_set_assert: cuts short the work that is running, if any. */
void neap_guard_on_assertion(MDB_env *env, const char *message);

#endif
