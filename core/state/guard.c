#include "guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include "neap/bytes.h"

static const int faults[] = {SIGBUS, SIGSEGV, SIGFPE};
static struct sigaction previous[NEAP_COUNT(faults)];
static sigjmp_buf *volatile way_out;
static volatile pthread_t guarded_thread;

static void escape_if_guarded(void)
{
    if (way_out && pthread_equal(pthread_self(), guarded_thread))
        siglongjmp(*way_out, 1);
}

void neap_guard_on_assertion(MDB_env *env, const char *message)
{
    (void)env;
    (void)message;
    escape_if_guarded();
}

static void on_fault(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    bool was_sent = info->si_code <= 0;
    if (!was_sent)
        escape_if_guarded();
    for (size_t i = 0; i < NEAP_COUNT(faults); i++)
        sigaction(faults[i], &previous[i], NULL);
    if (was_sent) /* A real fault comes again by itself. */
        (void)raise(signal_number);
}

void neap_guard_install(void)
{
    /* With SA_NODEFER a jump out of the handler has no signal mask to restore. */
    struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    for (size_t i = 0; i < NEAP_COUNT(faults); i++) {
        struct sigaction found;
        if (sigaction(faults[i], &ours, &found) == 0 && found.sa_sigaction != on_fault)
            previous[i] = found;
    }
}

bool neap_guard_run(void (*work)(void *argument), void *argument)
{
    sigjmp_buf here, *outer = way_out;
    if (sigsetjmp(here, 0) != 0) {
        way_out = outer;
        return false;
    }
    guarded_thread = pthread_self();
    way_out = &here;
    work(argument);
    way_out = outer;
    return true;
}
