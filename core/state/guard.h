/* Runs code that reads a mapped file which may be damaged, and survives the faults that this can cause. */
#ifndef NEAP_GUARD_H
#define NEAP_GUARD_H

#include <stdbool.h>

/* False if `work` was cut short, so it must keep all that needs freeing in `argument`. Used by one thread at
 * a time; a fault on any other goes to the handler that was there before. */
bool neap_guard_run(void (*work)(void *argument), void *argument);
/* Cuts short the work that is running. */
_Noreturn void neap_guard_escape(void);

#endif
