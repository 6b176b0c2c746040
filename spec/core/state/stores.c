/* Limits, formats, expiry and memory. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"

#define BYTES(literal) ((neap_bytes){literal, sizeof(literal) - 1})

static const char zeros[64 * 1024];

static void keys_and_values_have_limits(void **shared)
{
    fixture *self = *shared;
    neap_store *plain = store_of(self, PLAIN), *reserved = store_of(self, RESERVED);
    assert_false(neap_store_put(plain, (neap_bytes){zeros, NEAP_KEY_LIMIT + 1}, BYTES("v"), &self->error));
    assert_mentions(self->error.message, "481 bytes");
    assert_false(neap_store_load(plain, (neap_bytes){zeros, NEAP_KEY_LIMIT + 1}, BYTES("v"), &self->error));
    assert_false(
        neap_store_put(reserved, (neap_bytes){zeros, NEAP_RESERVED_KEY_LIMIT + 1}, BYTES("v"), &self->error));

    neap_store_set_limit(plain, 1000);
    assert_false(neap_store_put(plain, BYTES("key"), (neap_bytes){zeros, 988}, &self->error));
    assert_mentions(self->error.message, "too large for the changelog");
    assert_int_equal(neap_state_changed_bytes(self->state), 0);
    MUST(self, neap_store_put(plain, BYTES("key"), (neap_bytes){zeros, 987}, &self->error));
    assert_null(neap_state_fault(self->state, NULL));
}

static void a_seek_may_start_from_more_than_a_key_holds(void **shared)
{
    fixture *self = *shared;
    neap_store *store = store_of(self, RESERVED);
    neap_bytes longest = {zeros, NEAP_RESERVED_KEY_LIMIT}, key, value;
    MUST(self, neap_store_put(store, longest, BYTES("first"), &self->error));
    write_text(self, RESERVED, "next", "second");
    for (int pass = 0; pass < 2; pass++) {
        MUST(self, neap_store_seek(store, longest, false, &key, &value, &self->error));
        assert_true(neap_bytes_equal(value, BYTES("first")));
        MUST(self, neap_store_seek(store, longest, true, &key, &value, &self->error));
        assert_true(neap_bytes_equal(value, BYTES("second")));
        MUST(self,
             neap_store_seek(store, (neap_bytes){zeros, sizeof zeros}, false, &key, &value, &self->error));
        assert_true(neap_bytes_equal(value, BYTES("second")));
        MUST(self, neap_state_shrink(self->state, &self->error));
    }
    assert_int_equal(take_all(self), 2);
}

static void expect_change(fixture *self, int store, neap_bytes key, neap_bytes value)
{
    neap_buffer taken = {0}, expected = {0};
    MUST(self, neap_store_take_changes(store_of(self, store), &taken, &self->error));
    neap_pairs_append(&expected, key, value);
    assert_true(neap_bytes_equal(neap_buffer_bytes(&taken), neap_buffer_bytes(&expected)));
    neap_buffer_free(&taken);
    neap_buffer_free(&expected);
}

static void changelog_records_have_the_documented_form(void **shared)
{
    fixture *self = *shared;
    self->clock.now_ms = 0x0102;
    write_text(self, PLAIN, "a", "one");
    expect_change(self, PLAIN, BYTES("ka"), BYTES("\1one"));
    write_text(self, PLAIN, "", "");
    expect_change(self, PLAIN, BYTES("k"), BYTES("\1"));
    write_text(self, PLAIN, "a", NULL);
    expect_change(self, PLAIN, BYTES("ka"), NEAP_NIL);
    write_text(self, TIMED, "a", "one");
    expect_change(self, TIMED, BYTES("ka"), BYTES("\x81\0\0\0\0\0\0\1\2one"));
}

static void a_restore_refuses_newer_and_malformed_records(void **shared)
{
    fixture *self = *shared;
    neap_store *store = store_of(self, PLAIN);
    assert_false(neap_store_restore(store, BYTES("ka"), BYTES("\2one"), &self->error));
    assert_mentions(self->error.message, "format version 2");
    const neap_bytes malformed[][2] = {{BYTES("ka"), BYTES("")},
                                       {BYTES("ka"), BYTES("\0one")},
                                       {BYTES("ka"), BYTES("\x81short")},
                                       {BYTES("a"), BYTES("\1one")},
                                       {NEAP_NIL, BYTES("\1one")}};
    for (size_t i = 0; i < NEAP_COUNT(malformed); i++) {
        assert_false(neap_store_restore(store, malformed[i][0], malformed[i][1], &self->error));
        assert_mentions(self->error.message, "malformed");
    }
    expect_text(self, PLAIN, "a", NULL);
}

static void loaded_rows_are_not_changes(void **shared)
{
    fixture *self = *shared;
    neap_store *store = store_of(self, PLAIN);
    MUST(self, neap_store_load(store, BYTES("a"), BYTES(""), &self->error));
    MUST(self, neap_store_load(store, BYTES("b"), BYTES("two"), &self->error));
    MUST(self, neap_store_load(store, BYTES("b"), NEAP_NIL, &self->error));
    neap_state_undo(self->state);
    assert_int_equal(take_all(self), 0);
    checkpoint(self, "loaded");
    reopen(self);
    expect_text(self, PLAIN, "a", "");
    expect_text(self, PLAIN, "b", NULL);
}

static void a_value_may_be_put_back_from_the_bytes_that_get_gave(void **shared)
{
    fixture *self = *shared;
    char *text = neap_format("%0300d", 12345);
    write_text(self, PLAIN, "a", text);
    for (size_t cut = 1; cut <= strlen(text); cut++) {
        neap_bytes value;
        MUST(self, neap_store_get(store_of(self, PLAIN), BYTES("a"), &value, &self->error));
        MUST(self, neap_store_put(store_of(self, PLAIN), BYTES("a"),
                                  (neap_bytes){value.data + 1, value.size - 1}, &self->error));
        expect_text(self, PLAIN, "a", text + cut);
    }
    free(text);
}

static void a_store_that_gains_a_ttl_counts_it_from_the_first_sweep(void **shared)
{
    fixture *self = *shared;
    write_text(self, PLAIN, "old", "value");
    checkpoint(self, "before");
    self->specs[PLAIN].ttl_ms = TTL_MS;
    self->clock.now_ms = 50000;
    reopen(self);
    expect_text(self, PLAIN, "old", "value");
    neap_state_expire(self->state, 10);
    assert_int_equal(take_all(self), 1);
    self->clock.now_ms += TTL_MS - 1;
    expect_text(self, PLAIN, "old", "value");
    self->clock.now_ms++;
    expect_text(self, PLAIN, "old", NULL);
}

static void a_store_that_loses_its_ttl_keeps_its_entries(void **shared)
{
    fixture *self = *shared;
    write_text(self, TIMED, "a", "value");
    checkpoint(self, "before");
    self->specs[TIMED].ttl_ms = 0;
    self->clock.now_ms = 50000;
    reopen(self);
    neap_state_expire(self->state, 10);
    expect_text(self, TIMED, "a", "value");
}

static void small_sweeps_go_round_the_whole_store(void **shared)
{
    fixture *self = *shared;
    self->specs[PLAIN].ttl_ms = TTL_MS;
    reopen(self);
    write_numbered(self, 1000, 0);
    checkpoint(self, "full");
    assert_false(neap_state_expire(self->state, 100));
    self->clock.now_ms = TTL_MS;
    for (int left = 900; left >= 0; left -= 100) {
        assert_true(neap_state_expire(self->state, 100));
        assert_int_equal(neap_store_count(store_of(self, PLAIN)), left);
    }
    assert_false(neap_state_expire(self->state, 100));
    assert_int_equal(take_all(self), 1000);
}

static void stores_may_be_added_and_dropped_between_runs(void **shared)
{
    fixture *self = *shared;
    write_text(self, PLAIN, "a", "kept");
    write_text(self, RESERVED, "a", "dropped");
    checkpoint(self, "label");
    self->specs[PLAIN].name = "added";
    self->specs[RESERVED].name = "plain";
    reopen(self);
    expect_text(self, PLAIN, "a", NULL);
    expect_text(self, RESERVED, "a", "kept");
    assert_true(was_logged(self, "no longer has the store 'reserved'"));
    assert_true(neap_bytes_equal(neap_state_label(self->state), BYTES("label")));
    self->specs[PLAIN].name = "reserved";
    reopen(self);
    expect_text(self, PLAIN, "a", NULL);
}

static void each_large(fixture *self, int count, bool writing)
{
    for (int i = 0; i < count; i++) {
        neap_bytes key = {(char *)&i, sizeof i}, value = {zeros, sizeof zeros};
        MUST(self, writing ? neap_store_put(store_of(self, PLAIN), key, value, &self->error)
                           : neap_store_get(store_of(self, PLAIN), key, &value, &self->error));
        assert_int_equal(value.size, sizeof zeros);
    }
    neap_state_accept(self->state);
}

static void flushes_and_reads_take_bounded_memory(void **shared)
{
    enum { COUNT = 640 }; /* 40 MiB */
    fixture *self = *shared;
    each_large(self, COUNT, true);
    size_t cached = neap_state_memory_bytes(self->state);
    MUST(self, neap_state_flush(self->state, &(size_t){COUNT}, &self->error));
    assert_in_range(neap_state_memory_bytes(self->state) - cached, 2 * NEAP_MIB, 5 * NEAP_MIB);

    checkpoint(self, "large");
    MUST(self, neap_state_shrink(self->state, &self->error));
    assert_int_equal(neap_state_memory_bytes(self->state), 0);
    each_large(self, COUNT, false);
    assert_in_range(neap_state_memory_bytes(self->state), 1, 17 * NEAP_MIB);
}

static void a_flush_leaves_a_store_with_more_than_its_budget_to_the_next_save(void **shared)
{
    fixture *self = *shared;
    write_numbered(self, 100, 0);
    write_text(self, RESERVED, "key", "value");
    size_t budget = 99;
    MUST(self, neap_state_flush(self->state, &budget, &self->error));
    assert_int_equal(budget, 98);
    assert_int_equal(store_of(self, PLAIN)->dirty.count, 100);
    assert_int_equal(store_of(self, RESERVED)->dirty.count, 0);
}

/* Returns how many it took. */
static int save_in_slices(fixture *self, size_t entries)
{
    int slices = 0;
    for (size_t budget = 0; budget == 0; slices++) {
        budget = entries;
        MUST(self, neap_state_save_slice(self->state, &budget, &self->error));
    }
    return slices;
}

static void a_save_goes_in_slices_and_misses_no_write_between_them(void **shared)
{
    fixture *self = *shared;
    write_numbered(self, ENTRIES, 0);
    take_all(self);
    assert_int_equal(save_in_slices(self, 100), ENTRIES / 100 + 1);
    write_numbered(self, ENTRIES, 1);
    checkpoint(self, "sliced");
    reopen(self);
    expect_numbered(self, ENTRIES, 1);
}

static void a_sort_in_parts_stops_early_and_ends_in_order(void **shared)
{
    fixture *self = *shared;
    write_numbered(self, ENTRIES, 0);
    neap_store *store = store_of(self, PLAIN);
    int parts = 0;
    for (size_t sorted = 0; sorted < ENTRIES; parts++)
        sorted = neap_refs_sort_some(&store->dirty, &store->cache, sorted, ENTRIES / 10);
    assert_in_range(parts, 5, 10);
    for (size_t i = 1; i < ENTRIES; i++)
        assert_true(neap_bytes_compare(neap_entry_key(neap_refs_visit(&store->dirty, &store->cache, i - 1)),
                                       neap_entry_key(neap_refs_visit(&store->dirty, &store->cache, i))) < 0);
}

static void slices_keep_their_commits_small_and_the_old_label(void **shared)
{
    fixture *self = *shared;
    checkpoint(self, "old");
    each_large(self, 200, true); /* 12.5 MiB */
    take_all(self);
    size_t cached = neap_state_memory_bytes(self->state);
    assert_int_equal(save_in_slices(self, SIZE_MAX), 4);
    assert_in_range(neap_state_memory_bytes(self->state) - cached, 0, NEAP_SLICE_BYTES);
    reopen(self);
    assert_true(neap_bytes_equal(neap_state_label(self->state), BYTES("old")));
}

static void a_save_frees_a_cache_that_is_mostly_deleted_keys(void **shared)
{
    fixture *self = *shared;
    write_numbered(self, ENTRIES, 0);
    for (int i = 0; i <= ENTRIES / 2; i++) {
        write_text(self, PLAIN, make_numbered(i, 0).key, NULL);
        if (i == ENTRIES / 3) {
            checkpoint(self, "a third");
            assert_true(neap_state_memory_bytes(self->state) > 0);
        }
    }
    checkpoint(self, "over half");
    assert_int_equal(neap_state_memory_bytes(self->state), 0);
    numbered kept = make_numbered(ENTRIES - 1, 0);
    expect_text(self, PLAIN, kept.key, kept.value);
}

static void scattered_small_writes_count_as_the_pages_that_they_touch(void **shared)
{
    fixture *self = *shared;
    write_numbered(self, 20000, 0);
    checkpoint(self, "full");
    for (int i = 0; i < 20000; i += 200) {
        char key[32];
        (void)snprintf(key, sizeof key, "key-%08d", i);
        write_text(self, PLAIN, key, "x");
    }
    take_all(self);
    MUST(self, neap_state_shrink(self->state, &self->error));
    assert_in_range(neap_state_memory_bytes(self->state), 15 * 4096, 110 * 65536);
}

static void a_small_entry_takes_under_64_bytes(void **shared)
{
    enum { COUNT = 90000 };
    fixture *self = *shared;
    for (int i = 0; i < COUNT; i++) {
        char key[32];
        (void)snprintf(key, sizeof key, "user-%08d", i);
        write_text(self, PLAIN, key, "123");
    }
    assert_in_range(neap_state_memory_bytes(self->state) / COUNT, 17, 63);
}

/* If each seek passed every earlier tombstone, this would take hours. */
static void queues_drain_from_their_fronts(void **shared)
{
    enum { COUNT = 100000 };
    fixture *self = *shared;
    char name[32];
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(name, sizeof name, "%d/%08d", i % 2, i);
        write_text(self, PLAIN, name, "");
    }
    checkpoint(self, "queued");
    for (int i = 0; i < COUNT; i++) {
        neap_bytes key, value;
        (void)snprintf(name, sizeof name, "%d/%08d", i % 2, i);
        MUST(self, neap_store_seek(store_of(self, PLAIN), (neap_bytes){name, 2}, false, &key, &value,
                                   &self->error));
        assert_true(neap_bytes_equal(key, neap_bytes_of(name)));
        write_text(self, PLAIN, name, NULL);
    }
}

static size_t count_files(const char *path)
{
    DIR *folder = opendir(path);
    assert_non_null(folder);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static bool save_temporary_in(fixture *self, const char *folder)
{
    char *before = getenv("TMPDIR") ? neap_strdup(getenv("TMPDIR")) : NULL;
    setenv("TMPDIR", folder, 1);
    close_state(self);
    self->state = neap_state_open(NULL, self->specs, STORE_COUNT, &self->clock, &self->error);
    bool saved = self->state && neap_state_save(self->state, BYTES("label"), &self->error);
    before ? setenv("TMPDIR", before, 1) : unsetenv("TMPDIR");
    free(before);
    return saved;
}

static void a_temporary_copy_goes_to_tmpdir_and_has_no_name(void **shared)
{
    fixture *self = *shared;
    MUST(self, save_temporary_in(self, self->folder));
    assert_int_equal(count_files(self->folder), 0);
    assert_false(save_temporary_in(self, self->path));
    assert_mentions(self->error.message, self->path);
}

int run_store_tests(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(keys_and_values_have_limits),
        STATE_TEST(a_seek_may_start_from_more_than_a_key_holds),
        STATE_TEST(changelog_records_have_the_documented_form),
        STATE_TEST(a_restore_refuses_newer_and_malformed_records),
        STATE_TEST(loaded_rows_are_not_changes),
        STATE_TEST(a_value_may_be_put_back_from_the_bytes_that_get_gave),
        STATE_TEST(a_store_that_gains_a_ttl_counts_it_from_the_first_sweep),
        STATE_TEST(a_store_that_loses_its_ttl_keeps_its_entries),
        STATE_TEST(small_sweeps_go_round_the_whole_store),
        STATE_TEST(stores_may_be_added_and_dropped_between_runs),
        STATE_TEST(flushes_and_reads_take_bounded_memory),
        STATE_TEST(a_flush_leaves_a_store_with_more_than_its_budget_to_the_next_save),
        STATE_TEST(a_save_goes_in_slices_and_misses_no_write_between_them),
        STATE_TEST(a_sort_in_parts_stops_early_and_ends_in_order),
        STATE_TEST(slices_keep_their_commits_small_and_the_old_label),
        STATE_TEST(a_save_frees_a_cache_that_is_mostly_deleted_keys),
        STATE_TEST(scattered_small_writes_count_as_the_pages_that_they_touch),
        STATE_TEST(a_small_entry_takes_under_64_bytes),
        STATE_TEST(queues_drain_from_their_fronts),
        STATE_TEST(a_temporary_copy_goes_to_tmpdir_and_has_no_name),
    };
    return cmocka_run_group_tests_name("stores", tests, NULL, NULL);
}
