/* Time as the run loop sees it: the machine's, or a manual one for specs and simulations. */
#ifndef NEAP_CLOCK_H
#define NEAP_CLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NEAP_NEVER INT64_MAX
#define NEAP_AT_ONCE INT64_MIN

/* Zeroed is the machine's clock. A manual clock's two times are both `now_ms`, which its driver moves. */
typedef struct {
    bool manual;
    int64_t now_ms;
} neap_clock;

int64_t neap_clock_wall_ms(const neap_clock *clock);
int64_t neap_clock_monotonic_ms(const neap_clock *clock);
/* The machine's monotonic time, whatever the job's clock. */
int64_t neap_real_us(void);
/* Changes every few milliseconds, and is cheap enough to read for each message. */
int64_t neap_real_tick(void);

/* For jitter: a simulation must repeat itself, and containers must differ. */
unsigned neap_clock_seed(const neap_clock *clock);
/* The delay before the nth retry. It doubles each time, and jitter takes up to half of it off. */
int64_t neap_time_backoff(size_t attempt, int64_t first_ms, int64_t longest_ms, unsigned *seed);

/* `time_ms + delay_ms`, which stops at NEAP_NEVER. */
static inline int64_t neap_time_after(int64_t time_ms, int64_t delay_ms)
{
    int64_t sum;
    return __builtin_add_overflow(time_ms, delay_ms, &sum) ? (delay_ms > 0 ? NEAP_NEVER : INT64_MIN) : sum;
}

static inline int64_t neap_time_earlier(int64_t a_ms, int64_t b_ms)
{
    return a_ms < b_ms ? a_ms : b_ms;
}

static inline int64_t neap_time_later(int64_t a_ms, int64_t b_ms)
{
    return a_ms > b_ms ? a_ms : b_ms;
}

#endif
