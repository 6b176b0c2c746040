#include "neap/clock.h"

#include <time.h>

static int64_t read_us(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t neap_clock_wall_ms(const neap_clock *clock)
{
    return clock->manual ? clock->now_ms : read_us(CLOCK_REALTIME) / 1000;
}

int64_t neap_clock_monotonic_ms(const neap_clock *clock)
{
    return clock->manual ? clock->now_ms : neap_real_us() / 1000;
}

int64_t neap_real_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t neap_real_tick(void)
{
    return read_us(CLOCK_MONOTONIC_COARSE);
}
