/* The two ways to ask a container to stop. The loop does the stopping. */
#include "runtime.h"

#include <stdlib.h>

void neap_container_stop(neap_container *container)
{
    if (container->stopping)
        return;
    container->stopping = container->interrupted = true;
    container->stop_by_ms =
        neap_time_after(neap_clock_monotonic_ms(container->clock), container->job->shutdown_ms);
    neap_wake_at_once(container);
}

void neap_container_fail(neap_container *container, const char *format, ...)
{
    neap_buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    if (message.size > 0) /* A closed output pipe has nothing to say. */
        neap_log_text(NEAP_LOG_ERROR, neap_buffer_bytes(&message));
    if (container->failure)
        free(message.data);
    else
        container->failure = message.data;
    neap_container_stop(container);
}
