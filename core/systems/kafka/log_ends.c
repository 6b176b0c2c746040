#include "log_ends.h"

#include <stdlib.h>

#define ANSWER_MS 2500
/* A broker that wakes from a freeze answers for a moment as the leader that it no longer is. */
#define SHORT_MS 5000

typedef struct {
    kafka_partition *known;
    int32_t leader;
    int64_t written_end; /* From before the request. */
} question;

static int by_leader(const void *a, const void *b)
{
    return ((const question *)a)->leader - ((const question *)b)->leader;
}

static void note_end(kafka_partitions *partitions, const question *asked, int64_t end)
{
    kafka_partition *known = asked->known;
    known->end = end;
    known->end_at_ms = kafka_now_ms();
    if (end >= asked->written_end)
        known->short_since_ms = 0;
    else if (known->short_since_ms == 0)
        known->short_since_ms = known->end_at_ms;
    else if (known->end_at_ms - known->short_since_ms >= SHORT_MS)
        kafka_partitions_lose_changelog(partitions, known);
}

/* False if the leader did not answer. */
static bool ask(kafka_partitions *partitions, rd_kafka_t *client, const question *questions, size_t count,
                bool stable)
{
    const neap_job *job = partitions->link->job;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++) {
        const kafka_partition *known = questions[i].known;
        const char *topic = job->sources[known->source].topic;
        /* A topic may be read as two sources, and a request may name a partition only once. */
        if ((!stable || known->stuck) && !rd_kafka_topic_partition_list_find(list, topic, known->partition))
            rd_kafka_topic_partition_list_add(list, topic, known->partition)->offset = RD_KAFKA_OFFSET_END;
    }
    rd_kafka_resp_err_t code = list->cnt > 0 ? rd_kafka_offsets_for_times(client, list, ANSWER_MS) : 0;
    for (size_t i = 0; i < count; i++) {
        kafka_partition *known = questions[i].known;
        const rd_kafka_topic_partition_t *entry =
            rd_kafka_topic_partition_list_find(list, job->sources[known->source].topic, known->partition);
        bool answered = !code && entry && !entry->err && entry->offset >= 0;
        if (stable && (answered || !entry))
            known->stable_end = answered ? entry->offset : NEAP_NO_OFFSET;
        else if (answered)
            note_end(partitions, &questions[i], entry->offset);
        else if (!stable)
            known->short_since_ms = 0;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code != RD_KAFKA_RESP_ERR__TIMED_OUT && code != RD_KAFKA_RESP_ERR__TRANSPORT;
}

/* One leader at a time, since librdkafka gives no answer at all if one of those that it asks is silent. */
void kafka_log_ends_refresh(kafka_partitions *partitions, kafka_catalog *catalog, rd_kafka_t *fetcher)
{
    neap_buffer all = {0};
    for (kafka_partition *known = partitions->first; known; known = known->next) {
        question next = {known,
                         kafka_catalog_leader(catalog, catalog->sources[known->source], known->partition),
                         known->written_end};
        if (known->watched && next.leader >= 0)
            neap_buffer_append(&all, &next, sizeof next);
    }
    question *questions = (question *)(void *)all.data;
    size_t count = all.size / sizeof *questions;
    if (count > 0)
        qsort(questions, count, sizeof *questions, by_leader);

    int32_t silent = -1;
    for (size_t first = 0, end = 0; first < count && !catalog->link->stopping; first = end) {
        while (end < count && questions[end].leader == questions[first].leader)
            end++;
        if (ask(partitions, catalog->client, questions + first, end - first, false))
            ask(partitions, fetcher, questions + first, end - first, true);
        else
            silent = questions[first].leader;
    }
    catalog->silent_broker = silent;
    neap_buffer_free(&all);
}
