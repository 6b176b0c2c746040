#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "flush.h"
#include "neap/clock.h"

static void flushes_once_at_the_first_empty_poll(void **state)
{
    (void)state;
    neap_flush flush = {0};
    assert_false(neap_flush_note_poll(&flush, NEAP_SUPPLY_EMPTY, 0));
    neap_flush_note_work(&flush);
    assert_true(neap_flush_note_poll(&flush, NEAP_SUPPLY_EMPTY, 0));
    assert_false(neap_flush_note_poll(&flush, NEAP_SUPPLY_EMPTY, 5000));
    assert_int_equal(neap_flush_deadline(&flush), NEAP_NEVER);
}

static void never_flushes_a_backlog_between_fetches(void **state)
{
    (void)state;
    neap_flush flush = {0};
    for (int64_t now_ms = 0; now_ms < 10000; now_ms += 50) {
        neap_flush_note_work(&flush);
        assert_false(neap_flush_note_poll(&flush, NEAP_SUPPLY_READY, now_ms));
        assert_false(neap_flush_note_poll(&flush, NEAP_SUPPLY_COMING, now_ms));
        assert_false(neap_flush_note_poll(&flush, NEAP_SUPPLY_COMING, now_ms + 49));
    }
}

static void flushes_when_a_promised_backlog_does_not_come(void **state)
{
    (void)state;
    neap_flush flush = {0};
    neap_flush_note_work(&flush);
    assert_false(neap_flush_note_poll(&flush, NEAP_SUPPLY_COMING, 1000));
    int64_t deadline_ms = neap_flush_deadline(&flush);
    assert_in_range(deadline_ms, 1001, 2000);
    assert_false(neap_flush_note_poll(&flush, NEAP_SUPPLY_COMING, deadline_ms - 1));
    assert_true(neap_flush_note_poll(&flush, NEAP_SUPPLY_COMING, deadline_ms));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flushes_once_at_the_first_empty_poll),
        cmocka_unit_test(never_flushes_a_backlog_between_fetches),
        cmocka_unit_test(flushes_when_a_promised_backlog_does_not_come),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
