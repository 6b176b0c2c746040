/* How long calls take, and how busy the loop is. Reading the clock costs as much as a short call, so quick
 * calls are sampled, and each sample stands for all the calls since the last. */
#ifndef NEAP_TIMING_H
#define NEAP_TIMING_H

#include "neap/clock.h"
#include "neap/metrics.h"

typedef struct {
    unsigned calls, stride; /* Since the last sample; and how many there are to be. */
    int64_t began_us;       /* Of the call being timed, or 0. */
    int64_t last_took_us;
    neap_metric *durations;

    int64_t span_began_us, span_slept_us;
    neap_metric *busy_ratio;
} neap_timing;

/* For one that is zeroed. */
void neap_timing_init(neap_timing *timing, neap_metrics *metrics);
/* See neap_container_note_sleep. */
int64_t neap_timing_note_sleep(neap_timing *timing, const neap_clock *clock, int64_t slept_us);
void neap_timing_begin_call(neap_timing *timing);
void neap_timing_end_call(neap_timing *timing);

#endif
