#include "crash_handler.h"

#include <pthread.h>
#include <signal.h>

#include "neap/bytes.h"

static const int faults[] = {SIGBUS, SIGSEGV, SIGFPE};
static struct sigaction previous[NEAP_COUNT(faults)];
static volatile struct {
    void (*exit_with)(void *argument);
    void *argument;
    pthread_t thread;
} current;

static void on_crash(MDB_env *env, const char *message)
{
    (void)env, (void)message;
    if (pthread_equal(pthread_self(), current.thread) && current.exit_with)
        current.exit_with(current.argument);
}

static void on_fault(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    bool was_sent = info->si_code <= 0;
    if (!was_sent)
        on_crash(NULL, NULL);
    for (size_t i = 0; i < NEAP_COUNT(faults); i++)
        sigaction(faults[i], &previous[i], NULL);
    if (was_sent) /* A real fault comes again by itself. */
        (void)raise(signal_number);
}

void neap_crash_handler_install(MDB_env *env)
{
    mdb_env_set_assert(env, on_crash);
    struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, found;
    for (size_t i = 0; i < NEAP_COUNT(faults); i++)
        if (sigaction(faults[i], &ours, &found) == 0 && found.sa_sigaction != on_fault)
            previous[i] = found;
}

void neap_crash_handler_set(void (*exit_with)(void *argument), void *argument)
{
    current.thread = pthread_self();
    current.argument = argument;
    current.exit_with = exit_with;
}
