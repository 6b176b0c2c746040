/* Works out why some work is waiting, from the brokers' answers, errors and silences.
 * librdkafka retries in silence, so the cause is inferred. Never blocks. */
#ifndef NEAP_KAFKA_DIAGNOSIS_H
#define NEAP_KAFKA_DIAGNOSIS_H

#include "topic_cache.h"

/* Sets the cause and the detail. */
__attribute__((format(printf, 3, 4))) void kafka_set_cause(neap_obstacle *obstacle, neap_wait_cause cause,
                                                           const char *format, ...);
/* `obstacle` comes with what the work itself can tell, which stands unless a deeper cause is known. `read` is
 * the topic whose `partition` the work reads, or NULL if it writes or asks. */
void kafka_diagnose(kafka_topic_cache *cache, int32_t silent_broker, const kafka_topic *read,
                    int32_t partition, neap_obstacle *obstacle);

#endif
