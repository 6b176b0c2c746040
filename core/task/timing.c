#include "timing.h"

#define QUICK_US 20
#define LONGEST_STRIDE 127 /* A prime, so that it does not keep step with a script's own rhythm. */
#define SPAN_US 2000000
#define IDLE_RATIO 0.005

void neap_timing_init(neap_timing *timing, neap_metrics *metrics)
{
    timing->durations = neap_metrics_builtin(metrics, NEAP_HISTOGRAM, "neap_call_duration_seconds",
                                             "Time in each call of a task, sampled.", NULL);
    timing->busy_ratio =
        neap_metrics_builtin(metrics, NEAP_GAUGE, "neap_busy_ratio",
                             "The share of the last few seconds that the loop worked.", NULL);
    timing->span_began_us = neap_real_us();
}

void neap_timing_begin_call(neap_timing *timing)
{
    if (++timing->calls >= timing->stride)
        timing->began_us = neap_real_us();
}

static void count_calls(neap_timing *timing)
{
    neap_metric_observe_many(timing->durations, (double)timing->last_took_us / 1e6, timing->calls);
    timing->calls = 0;
}

void neap_timing_end_call(neap_timing *timing)
{
    if (!timing->began_us)
        return;
    timing->last_took_us = neap_real_us() - timing->began_us;
    timing->began_us = 0;
    count_calls(timing);
    unsigned longer = timing->stride * 2 + 1;
    timing->stride = timing->last_took_us > QUICK_US ? 0 : longer < LONGEST_STRIDE ? longer : LONGEST_STRIDE;
}

int64_t neap_timing_note_sleep(neap_timing *timing, const neap_clock *clock, int64_t slept_us)
{
    int64_t now_us = neap_real_us();
    if (slept_us > 0) { /* There is time to spare, and the next sample may be long in coming. */
        count_calls(timing);
        timing->stride = 0;
    }
    timing->span_slept_us += slept_us;
    int64_t span_us = now_us - timing->span_began_us;
    if (span_us >= SPAN_US) {
        neap_metric_set(timing->busy_ratio, 1 - (double)timing->span_slept_us / (double)span_us);
        timing->span_began_us = now_us;
        timing->span_slept_us = span_us = 0;
    }
    bool idle = neap_metric_value(timing->busy_ratio) < IDLE_RATIO &&
                (double)(span_us - timing->span_slept_us) < IDLE_RATIO * SPAN_US;
    return idle ? NEAP_NEVER : neap_clock_monotonic_ms(clock) + (SPAN_US - span_us) / 1000 + 1;
}
