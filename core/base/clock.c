#include "neap/clock.h"

#include <stdlib.h>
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

unsigned neap_clock_seed(const neap_clock *clock)
{
    return (unsigned)(clock->manual ? clock->now_ms : neap_real_us());
}

int64_t neap_time_backoff(size_t attempt, int64_t first_ms, int64_t longest_ms, unsigned *seed)
{
    int64_t delay_ms = attempt > 20 ? longest_ms : neap_time_earlier(first_ms << (attempt - 1), longest_ms);
    return delay_ms - rand_r(seed) % (delay_ms / 2);
}
