#include "guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include "neap/bytes.h"

static const int faults[] = {SIGBUS, SIGSEGV, SIGFPE};
static struct sigaction previous[NEAP_COUNT(faults)];
static sigjmp_buf way_out;
static pthread_t guarded_thread;

static void restore_handlers(void)
{
    for (size_t i = 0; i < NEAP_COUNT(faults); i++)
        sigaction(faults[i], &previous[i], NULL);
}

_Noreturn void neap_guard_escape(void)
{
    siglongjmp(way_out, 1);
}

static void on_fault(int signal_number)
{
    (void)signal_number;
    if (pthread_equal(pthread_self(), guarded_thread))
        neap_guard_escape();
    restore_handlers(); /* The other thread then faults again. */
}

bool neap_guard_run(void (*work)(void *argument), void *argument)
{
    if (sigsetjmp(way_out, 1) != 0) {
        restore_handlers();
        return false;
    }
    guarded_thread = pthread_self();
    for (size_t i = 0; i < NEAP_COUNT(faults); i++)
        sigaction(faults[i], &(struct sigaction){.sa_handler = on_fault}, &previous[i]);
    work(argument);
    restore_handlers();
    return true;
}
