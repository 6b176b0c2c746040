#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <librdkafka/rdkafka.h>
#include <stdlib.h>

#include "neap/log.h"
#include "neap/metrics.h"
#include "neap/record.h"
#include "neap/text.h"

static uint32_t next_random(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return *seed >> 8;
}

static void partitions_keys_as_java_does(void **state)
{
    (void)state;
    assert_int_equal(neap_record_partition(neap_bytes_of("TT0124"), 15), 10);
    uint32_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        char key[40];
        size_t size = next_random(&seed) % sizeof key;
        for (size_t k = 0; k < size; k++)
            key[k] = (char)next_random(&seed);
        int32_t count = 1 + (int32_t)(next_random(&seed) % 200);
        assert_int_equal(neap_record_partition((neap_bytes){key, size}, count),
                         rd_kafka_msg_partitioner_murmur2(NULL, key, size, count, NULL, NULL));
    }
}

static size_t size_at(int64_t offset)
{
    return offset % 97 == 0 ? 100000 : (size_t)(offset * 37 % 500);
}

static void queues_records_in_order_and_keeps_nil_apart_from_empty(void **state)
{
    (void)state;
    static char filler[100000];
    neap_queue queue = {0};
    uint32_t seed = 2;
    int64_t pushed = 0, popped = 0;
    for (int i = 0; i < 20000 || queue.count > 0; i++) {
        if (i < 20000 && (queue.count == 0 || next_random(&seed) % 100 < (i / 1000 % 2 ? 35 : 65))) {
            memset(filler, (int)pushed, size_at(pushed));
            neap_queue_push(&queue, &(neap_record){.key = pushed % 2 ? NEAP_NIL : neap_bytes_of(""),
                                                   .value = {filler, size_at(pushed)},
                                                   .offset = pushed});
            pushed++;
            continue;
        }
        const neap_record *front = neap_queue_front(&queue);
        assert_int_equal(front->offset, popped);
        assert_int_equal(front->key.data == NULL, popped % 2);
        memset(filler, (int)popped, size_at(popped));
        assert_true(neap_bytes_equal(front->value, (neap_bytes){filler, size_at(popped)}));
        neap_queue_pop(&queue);
        popped++;
    }
    assert_int_equal(popped, pushed);
    assert_int_equal(queue.bytes, 0);
    assert_null(neap_queue_front(&queue));
    neap_queue_clear(&queue);
}

static void refuses_overlong_surrogate_and_truncated_utf8(void **state)
{
    (void)state;
    const char *invalid[] = {"\x80",         "\xC0\xAF",         "\xE0\x9F\xBF",
                             "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"};
    for (size_t i = 0; i < NEAP_COUNT(invalid); i++)
        assert_int_equal(neap_utf8_prefix(neap_bytes_of(invalid[i])), 0);
    assert_int_equal(neap_utf8_prefix(neap_bytes_of("a\xC2\xA9\xE2\x82\xAC\xF4\x8F\xBF\xBF")), 10);
}

static void previews_any_bytes_on_one_line(void **state)
{
    (void)state;
    neap_buffer text = {0};
    neap_text_preview(&text, neap_bytes_of("a\n\033[2J\xFF\xC2\x9B\xC2\xA9"));
    assert_string_equal(text.data, "'a\\n\\x1B[2J\\xFF\\xC2\\x9B\xC2\xA9'");
    neap_buffer_free(&text);
}

static void collect(void *lines, neap_log_level level, neap_bytes message)
{
    (void)level;
    neap_buffer_printf(lines, "%.*s|", (int)message.size, message.data);
}

static void masks_secrets_and_limits_repeats_in_the_log(void **state)
{
    (void)state;
    neap_buffer lines = {0};
    neap_log_redirect(collect, &lines);
    neap_log_hide("sesame");
    neap_log_hide("sesame-street");
    neap_log(NEAP_LOG_INFO, "open sesame-street, sesame");
    neap_log(NEAP_LOG_DEBUG, "below the level");
    neap_log_limit limit = {0};
    for (int i = 0; i < 25; i++)
        neap_log_limited(&limit, 0, NEAP_LOG_WARN, "%d", i);
    neap_log_limited(&limit, 1000, NEAP_LOG_WARN, "later");
    neap_log_redirect(NULL, NULL);
    assert_string_equal(lines.data,
                        "open ***, ***|0|1|2|3|4|5|6|7|8|9|later (15 more like it were not logged)|");
    neap_buffer_free(&lines);
}

static void finds_a_metric_by_name_and_labels_in_any_order(void **state)
{
    (void)state;
    neap_metrics *metrics = neap_metrics_create();
    neap_error error;
    neap_bytes name = neap_bytes_of("hits");
    neap_label a = {neap_bytes_of("a"), neap_bytes_of("1")}, b = {neap_bytes_of("b"), neap_bytes_of("2")};
    neap_metric *metric = neap_metrics_get(metrics, NEAP_COUNTER, name, (neap_label[]){a, b}, 2, &error);
    assert_non_null(metric);
    assert_ptr_equal(metric, neap_metrics_get(metrics, NEAP_COUNTER, name, (neap_label[]){b, a}, 2, &error));
    assert_ptr_not_equal(metric, neap_metrics_get(metrics, NEAP_COUNTER, name, &a, 1, &error));

    assert_null(neap_metrics_get(metrics, NEAP_GAUGE, name, NULL, 0, &error));
    assert_string_equal(error.message, "the metric 'hits' is already a counter");
    assert_null(neap_metrics_get(metrics, NEAP_COUNTER, name, (neap_label[]){a, a}, 2, &error));
    assert_null(neap_metrics_get(metrics, NEAP_GAUGE, neap_bytes_of("neap_tasks"), NULL, 0, &error));
    neap_metrics_destroy(metrics);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(partitions_keys_as_java_does),
        cmocka_unit_test(queues_records_in_order_and_keeps_nil_apart_from_empty),
        cmocka_unit_test(refuses_overlong_surrogate_and_truncated_utf8),
        cmocka_unit_test(previews_any_bytes_on_one_line),
        cmocka_unit_test(masks_secrets_and_limits_repeats_in_the_log),
        cmocka_unit_test(finds_a_metric_by_name_and_labels_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
