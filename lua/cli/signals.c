#include "signals.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "command.h"
#include "neap/clock.h"

/* `timeout` and `sudo` deliver one request twice: to the process, and to its group. */
#define ECHO_US 100000

volatile sig_atomic_t neap_stop_asked, neap_reload_asked;

static int wake = -1;
static _Atomic int64_t first_stop_us;
static volatile sig_atomic_t late_status;

static void note_stop(void)
{
    static const char message[] = "\nneap: stopped at once by a second signal, with no last checkpoint\n";
    int64_t now_us = neap_real_us(), earlier_us = 0;
    if (!atomic_compare_exchange_strong(&first_stop_us, &earlier_us, now_us) &&
        now_us - earlier_us > ECHO_US) {
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
        _exit(NEAP_EXIT_FAILED);
    }
    neap_stop_asked = 1;
}

static void on_signal(int number)
{
    int interrupted_errno = errno;
    if (number == SIGHUP)
        neap_reload_asked = 1;
    else
        note_stop();
    (void)eventfd_write(wake, 1);
    errno = interrupted_errno;
}

static void on_alarm(int number)
{
    (void)number;
    static const char message[] = "neap: the job has ended, and exits without waiting longer to close\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(late_status);
}

/* Unlike SIG_IGN, a handler does not pass to the programs that scripts start. */
static void overlook(int number)
{
    (void)number;
}

static void handle(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigfillset(
        &action.sa_mask); /* The time limit's handler may not return, so it must not run within this one. */
    (void)sigaction(number, &action, NULL);
    sigset_t inherited_block;
    sigemptyset(&inherited_block);
    sigaddset(&inherited_block, number);
    (void)sigprocmask(SIG_UNBLOCK, &inherited_block, NULL);
}

void neap_signals_survive_write_errors(void)
{
    handle(SIGPIPE, overlook);
    handle(SIGXFSZ, overlook);
}

int neap_signals_listen(void)
{
    wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    handle(SIGHUP, on_signal);
    handle(SIGINT, on_signal);
    handle(SIGTERM, on_signal);
    return wake;
}

void neap_signals_exit_after(unsigned seconds, int status)
{
    late_status = status;
    handle(SIGALRM, on_alarm);
    alarm(seconds);
}
