/* Damaged files, newer ones, full disks and scarce addresses. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../core/state/catalog.h" /* Another layer has a header of this name. */
#include "fixture.h"

/* Returns which save the copy holds, or 0 if it was discarded. Either way it must be whole, and stay so. */
static int open_and_check(fixture *self)
{
    reopen(self);
    neap_bytes label = neap_state_label(self->state);
    int round = label.data ? label.data[0] - '0' : 0;
    assert_int_equal(was_logged(self, "is damaged"), round == 0);
    expect_numbered(self, round ? ENTRIES : 0, round);
    write_numbered(self, ENTRIES, 9);
    MUST(self, neap_state_shrink(self->state, &self->error));
    expect_numbered(self, ENTRIES, 9);
    close_state(self);
    return round;
}

static void an_untouched_copy_is_not_checked(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    assert_int_equal(open_and_check(self), 3);
    assert_int_equal(self->log.size, 0);

    overwrite_file(self->path, good.data, good.size);
    assert_int_equal(open_and_check(self), 3);
    assert_true(was_logged(self, "checking"));
    assert_int_equal(open_and_check(self), 3);
    assert_int_equal(self->log.size, 0);
    neap_buffer_free(&good);
}

static void a_truncated_zeroed_or_foreign_file_is_discarded(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    const size_t sizes[] = {0, 1, 100, PAGE, 2 * PAGE, 3 * PAGE + 5, good.size / 8};
    for (size_t i = 0; i < NEAP_COUNT(sizes); i++) {
        overwrite_file(self->path, good.data, sizes[i]);
        assert_int_equal(open_and_check(self), 0);
    }
    uint64_t seed = 1;
    for (int pages = 2; pages >= 0; pages--) {
        size_t kept = pages * PAGE;
        memset(good.data + kept, 0, good.size - kept);
        overwrite_file(self->path, good.data, good.size);
        assert_int_equal(open_and_check(self), 0);
        for (size_t at = kept; at < good.size; at++)
            good.data[at] = (char)next_random(&seed);
        overwrite_file(self->path, good.data, good.size);
        assert_int_equal(open_and_check(self), 0);
    }
    neap_buffer_free(&good);
}

static int flip_and_check(fixture *self, neap_buffer *good, size_t at, unsigned bits)
{
    good->data[at] = (char)(good->data[at] ^ bits);
    overwrite_file(self->path, good->data, good->size);
    good->data[at] = (char)(good->data[at] ^ bits);
    return open_and_check(self);
}

static void flipped_bytes_never_give_wrong_values(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    uint64_t seed = 2;
    int discarded = 0;
    for (int trial = 0; trial < 240; trial++) {
        /* LMDB's own structures are in the first two pages, and at the start of the others. */
        size_t page = next_random(&seed) % (trial % 3 == 0 ? 2 : good.size / PAGE);
        size_t within = next_random(&seed) % (trial % 3 == 0 ? 152 : trial % 3 == 1 ? 24 : PAGE);
        discarded += flip_and_check(self, &good, page * PAGE + within, 1 + next_random(&seed) % 255) == 0;
    }
    assert_in_range(discarded, 20, 220);
    neap_buffer_free(&good);
}

static void a_newer_copy_is_refused_and_left_alone(void **shared)
{
    fixture *self = *shared;
    close_state(self);
    char catalog[16];
    neap_int64_write(catalog, NEAP_COPY_VERSION + 1);
    neap_int64_write(catalog + 8, (int64_t)neap_hash((neap_bytes){catalog, 8}, 0));
    rewrite_record(self->path, NEAP_CATALOG_SECTION, NEAP_NIL, (neap_bytes){catalog, sizeof catalog});
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_null(neap_state_open(self->path, self->specs, STORE_COUNT, &self->clock, &self->error));
        assert_mentions(self->error.message, "newer format");
    }
}

static void damage_found_while_running_is_a_fault_that_a_revert_clears(void **shared)
{
    fixture *self = *shared;
    write_text(self, PLAIN, "a", "value");
    checkpoint(self, "label");
    rewrite_record(self->path, PLAIN, neap_bytes_of("a"), neap_bytes_of(""));
    MUST(self, neap_state_revert(self->state, &self->error));

    neap_bytes value;
    bool damage = false;
    assert_false(neap_store_get(store_of(self, PLAIN), neap_bytes_of("a"), &value, &self->error));
    assert_mentions(neap_state_fault(self->state, &damage), "damaged");
    assert_true(damage);
    MUST(self, neap_state_revert(self->state, &self->error));
    assert_null(neap_state_fault(self->state, NULL));
    assert_null(neap_state_label(self->state).data);
    expect_text(self, PLAIN, "a", NULL);
}

static void limit_files(rlim_t bytes)
{
    struct rlimit limit;
    (void)signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static bool save_within(fixture *self, rlim_t bytes)
{
    take_all(self);
    limit_files(bytes);
    bool saved = neap_state_save(self->state, neap_bytes_of("too much"), &self->error);
    limit_files(RLIM_INFINITY);
    return saved;
}

static void a_full_disk_is_a_clear_fault_and_loses_nothing(void **shared)
{
    fixture *self = *shared;
    const rlim_t limits[] = {100, 200 * NEAP_KIB, 200 * NEAP_KIB + 100};
    for (size_t i = 0; i < NEAP_COUNT(limits); i++) {
        write_numbered(self, 20000, 2);
        assert_false(save_within(self, limits[i]));
        bool damage = true;
        assert_mentions(neap_state_fault(self->state, &damage), "disk is full");
        assert_mentions(self->error.message, self->path);
        assert_false(damage);

        MUST(self, neap_state_revert(self->state, &self->error));
        expect_numbered(self, i ? ENTRIES : 0, 1);
        reopen(self);
        assert_int_equal(self->log.size, 0);
        expect_numbered(self, i ? ENTRIES : 0, 1);
        write_numbered(self, ENTRIES, 1);
        checkpoint(self, "fits");
    }
}

static void a_full_disk_during_a_check_keeps_the_copy(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    overwrite_file(self->path, good.data, good.size);
    limit_files(4 * PAGE);
    bool opened = try_reopen(self);
    limit_files(RLIM_INFINITY);
    assert_false(opened);
    assert_mentions(self->error.message, "disk is full");
    assert_int_equal(open_and_check(self), 3);
    neap_buffer_free(&good);
}

static void stop_a_large_save_midway(fixture *self, bool void_label)
{
    enum { COUNT = 400 };
    checkpoint(self, "old");
    char *value = neap_format("%65536d", 1);
    for (int i = 0; i < COUNT; i++) {
        char key[16];
        (void)snprintf(key, sizeof key, "%d", i);
        write_text(self, PLAIN, key, value);
    }
    free(value);
    if (void_label)
        neap_state_void_label(self->state);
    assert_false(save_within(self, 24 * NEAP_MIB));
    reopen(self);
    assert_in_range(neap_store_count(store_of(self, PLAIN)), 1, COUNT - 1);
}

static void a_large_save_that_stops_midway_keeps_the_old_label(void **shared)
{
    fixture *self = *shared;
    stop_a_large_save_midway(self, false);
    assert_true(neap_bytes_equal(neap_state_label(self->state), neap_bytes_of("old")));
}

static void a_large_save_that_stops_midway_leaves_no_label_if_that_was_voided(void **shared)
{
    fixture *self = *shared;
    stop_a_large_save_midway(self, true);
    assert_null(neap_state_label(self->state).data);
}

static bool open_many_within(fixture *self, rlim_t extra_bytes)
{
    char pages[64] = "";
    FILE *usage = fopen("/proc/self/statm", "r");
    if (!usage || !fgets(pages, sizeof pages, usage) || fclose(usage) != 0)
        return false;
    rlim_t bytes = strtoull(pages, NULL, 10) * (rlim_t)getpagesize() + extra_bytes;
    if (setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) != 0)
        return false;
    for (int i = 0; i < 4; i++) {
        neap_state *state = neap_state_open(NULL, self->specs, STORE_COUNT, &self->clock, &self->error);
        if (!state || !neap_state_save(state, neap_bytes_of("label"), &self->error))
            return false;
    }
    return true;
}

static void copies_open_where_addresses_are_scarce(void **shared)
{
    pid_t child = fork();
    if (child == 0)
        _exit(!open_many_within(*shared, 2048 * NEAP_MIB));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int run_fault_tests(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(an_untouched_copy_is_not_checked),
        STATE_TEST(a_truncated_zeroed_or_foreign_file_is_discarded),
        STATE_TEST(flipped_bytes_never_give_wrong_values),
        STATE_TEST(a_newer_copy_is_refused_and_left_alone),
        STATE_TEST(damage_found_while_running_is_a_fault_that_a_revert_clears),
        STATE_TEST(a_full_disk_is_a_clear_fault_and_loses_nothing),
        STATE_TEST(a_full_disk_during_a_check_keeps_the_copy),
        STATE_TEST(a_large_save_that_stops_midway_keeps_the_old_label),
        STATE_TEST(a_large_save_that_stops_midway_leaves_no_label_if_that_was_voided),
        STATE_TEST(copies_open_where_addresses_are_scarce),
    };
    return cmocka_run_group_tests_name("faults", tests, NULL, NULL);
}
