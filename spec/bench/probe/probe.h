/* The probe's commands: all that the benchmark does to Kafka itself. Results go to standard output.
 * `load` and `verify` take their format from the environment, as framed.h says. */
#ifndef BENCH_PROBE_H
#define BENCH_PROBE_H

#include <stddef.h>
#include <stdint.h>

/* Returns once every partition has a leader. */
void probe_create(const char *topic, int partitions);

/* Deletes every topic that has `text` in its name. */
void probe_delete(const char *text);

/* Unless `padded_bytes` is 0, spaces make each event that long, and it is compressed with zstd. */
void probe_load(const char *topic, int64_t messages, int64_t keys, size_t padded_bytes);

/* Prints the sum of the topic's end offsets, 50 times a second, until it is ended. */
_Noreturn void probe_watch(const char *topic);

/* `rule` is forward, filter, count or window. Prints how many records that workload must send. */
void probe_expect(const char *rule, int64_t messages, int64_t keys);

/* Fails unless a read_committed reader finds each of those records once, right, and in order. */
void probe_verify(const char *topic, const char *rule, int64_t messages, int64_t keys);

/* `topics` holds each job's input and output. Sends events to the jobs in turns, at a steady rate, and prints
 * for each job the median and the 99th percentile of the milliseconds until an event arrives unchanged. */
void probe_latency(int64_t per_second, int64_t messages, char *const *topics, size_t job_count);

#endif
