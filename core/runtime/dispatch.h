/* Gives running tasks their turns: timers, windows, messages, and the end of their inputs. */
#ifndef NEAP_DISPATCH_H
#define NEAP_DISPATCH_H

#include "runtime.h"

/* Runs for a few milliseconds at most, unless one call takes longer. Returns what is left to process. */
neap_supply neap_dispatch(neap_container *container);

#endif
