/* Damage that the saved stat does not show, as from a failing disk. Each read must be right, or report it. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"
#include "neap/log.h"
#include "saved_stat.h"

#define LAST_ROUND 3

static void open_unnoticed(fixture *self)
{
    neap_saved_stat_write(self->path);
    reopen(self);
    assert_false(was_logged(self, "checking"));
}

static void expect_damage(fixture *self)
{
    bool damage = false;
    assert_mentions(neap_state_fault(self->state, &damage), self->path);
    assert_true(damage);
    neap_buffer pairs = {0};
    assert_false(neap_store_take_changes(store_of(self, PLAIN), &pairs, &self->error));
    assert_false(neap_state_save(self->state, neap_bytes_of("later"), &self->error));
}

/* These three return false if the store reported a fault. */
static bool get_each(fixture *self, int round)
{
    for (int i = 0; i < ENTRIES; i++) {
        numbered expected = make_numbered(i, round);
        neap_bytes value;
        if (!neap_store_get(store_of(self, PLAIN), neap_bytes_of(expected.key), &value, &self->error))
            return false;
        assert_true(neap_bytes_equal(value, neap_bytes_of(expected.value)));
    }
    return true;
}

static bool iterate(fixture *self, int round)
{
    neap_bytes key, value;
    numbered expected = {0};
    for (int i = 0; i <= ENTRIES; i++) {
        if (!neap_store_seek(store_of(self, PLAIN), neap_bytes_of(expected.key), true, &key, &value,
                             &self->error))
            return false;
        expected = make_numbered(i, round);
        assert_true(i < ENTRIES ? neap_bytes_equal(key, neap_bytes_of(expected.key)) &&
                                      neap_bytes_equal(value, neap_bytes_of(expected.value))
                                : !key.data);
    }
    return true;
}

/* So many misses make the engine build its filter, which then answers for the keys that it lacks. */
static bool miss_and_get_each(fixture *self, int round)
{
    for (int i = 0; i < 200; i++) {
        char key[32];
        (void)snprintf(key, sizeof key, "absent-%d", i);
        neap_bytes value;
        if (!neap_store_get(store_of(self, PLAIN), neap_bytes_of(key), &value, &self->error))
            return false;
        assert_null(value.data);
    }
    return get_each(self, round);
}

static bool (*const readers[])(fixture *, int) = {get_each, iterate, miss_and_get_each};

static void expect_all_readers_to_find_it(fixture *self)
{
    for (size_t i = 0; i < NEAP_COUNT(readers); i++) {
        open_unnoticed(self);
        assert_false(readers[i](self, LAST_ROUND));
        expect_damage(self);
    }
    close_state(self);
}

/* Every occurrence, since old pages hold the text too. */
static void change_text(fixture *self, neap_buffer file, const char *text, size_t within)
{
    char *changed = memcpy(neap_alloc(file.size, 1), file.data, file.size), *end = changed + file.size;
    int count = 0;
    for (char *at = changed; (at = memmem(at, (size_t)(end - at), text, strlen(text))); at++, count++)
        at[within] ^= 0x40;
    assert_true(count > 0);
    overwrite_file(self->path, changed, file.size);
    free(changed);
}

static void a_changed_key_or_value_is_found_by_every_kind_of_read(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    const int entries[] = {0, 7, 700, ENTRIES - 1}; /* 7 has a long value. */
    for (size_t i = 0; i < NEAP_COUNT(entries); i++) {
        numbered entry = make_numbered(entries[i], LAST_ROUND);
        change_text(self, good, entry.key, strlen(entry.key) - 1);
        expect_all_readers_to_find_it(self);
        change_text(self, good, entry.value, strlen(entry.value) - 1);
        expect_all_readers_to_find_it(self);
    }
    neap_buffer_free(&good);
}

static void an_entry_that_has_vanished_is_not_taken_for_absent(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    const int entries[] = {0, 700, ENTRIES - 1};
    for (size_t i = 0; i < NEAP_COUNT(entries); i++) {
        overwrite_file(self->path, good.data, good.size);
        numbered entry = make_numbered(entries[i], LAST_ROUND);
        rewrite_record(self->path, PLAIN, neap_bytes_of(entry.key), NEAP_NIL);
        expect_all_readers_to_find_it(self);
    }
    neap_buffer_free(&good);
}

static void a_changed_catalog_is_found_at_the_start(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    change_text(self, good, "reserved", 0);
    open_unnoticed(self);
    assert_true(was_logged(self, "is damaged"));
    assert_null(neap_state_label(self->state).data);
    neap_buffer_free(&good);
}

static void a_write_does_not_cover_up_damage(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    rewrite_record(self->path, PLAIN, neap_bytes_of("key-00000700"), NEAP_NIL);
    const neap_bytes values[] = {NEAP_NIL, neap_bytes_of("\1new")};
    for (size_t i = 0; i < NEAP_COUNT(values); i++) {
        open_unnoticed(self);
        /* The next entry alone shows the loss, and a restore replaces it unread. */
        MUST(self, neap_store_restore(store_of(self, PLAIN), neap_bytes_of("kkey-00000701"), values[i],
                                      &self->error));
        assert_false(neap_state_save(self->state, neap_bytes_of("later"), &self->error));
        expect_damage(self);
    }
    neap_buffer_free(&good);
}

static void no_flipped_byte_gives_a_wrong_answer(void **shared)
{
    fixture *self = *shared;
    neap_buffer good = make_copy(self);
    uint64_t seed = 3;
    int found = 0;
    for (int trial = 0; trial < 600; trial++) {
        /* A page starts with its header, and then the places of its entries. */
        const size_t spans[] = {16, 160, PAGE};
        size_t at =
            next_random(&seed) % (good.size / PAGE) * PAGE + next_random(&seed) % spans[trial / 3 % 3];
        char bits = (char)(1 + next_random(&seed) % 255);
        good.data[at] = (char)(good.data[at] ^ bits);
        overwrite_file(self->path, good.data, good.size);
        good.data[at] = (char)(good.data[at] ^ bits);

        open_unnoticed(self);
        neap_bytes label = neap_state_label(self->state);
        if (label.data && !readers[trial % 3](self, label.data[0] - '0')) {
            expect_damage(self);
            found++;
        }
        close_state(self);
    }
    assert_true(found >= 30);
    neap_buffer_free(&good);
}

static void log_to_pipe(void *end, neap_log_level level, neap_bytes message)
{
    (void)level;
    (void)!write(*(int *)end, message.data, message.size);
}

/* Reads `key` in another process, which must exit and name the damage. */
static void expect_read_to_exit(fixture *self, const char *key)
{
    int ends[2], status = -1;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        neap_bytes value;
        neap_log_redirect(log_to_pipe, &ends[1]);
        (void)neap_store_get(store_of(self, PLAIN), neap_bytes_of(key), &value, &self->error);
        _exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    char said[1024] = "";
    assert_true(read(ends[0], said, sizeof said - 1) > 0);
    close(ends[0]);
    assert_mentions(said, self->path);
    assert_mentions(said, "is damaged");
}

static void damage_that_crashes_lmdb_stops_one_process_and_not_the_next(void **shared)
{
    enum { MANY = 30000, FLAGS_BEFORE_KEY = 6, HAS_DUPLICATES = 4 };
    fixture *self = *shared;
    write_numbered(self, MANY, 1);
    checkpoint(self, "label");
    close_state(self);
    /* Far into the file, one node claims a list of values, for which this database has no cursor. */
    numbered last = make_numbered(MANY - 1, 1);
    neap_buffer file = read_file(self->path);
    char *key = memmem(file.data, file.size, last.key, strlen(last.key));
    assert_non_null(key);
    key[-FLAGS_BEFORE_KEY] |= HAS_DUPLICATES;
    overwrite_file(self->path, file.data, file.size);
    neap_buffer_free(&file);

    open_unnoticed(self);
    expect_read_to_exit(self, last.key);
    reopen(self);
    assert_true(was_logged(self, "is damaged, and is discarded"));
    assert_null(neap_state_label(self->state).data);
}

static void a_file_cut_short_while_it_is_open_stops_one_process_and_not_the_next(void **shared)
{
    fixture *self = *shared;
    self->is_sole = true;
    neap_buffer good = make_copy(self);
    neap_buffer_free(&good);
    reopen(self);
    assert_int_equal(truncate(self->path, 2 * PAGE), 0);
    expect_read_to_exit(self, "key-00000700");
    reopen(self);
    assert_true(was_logged(self, "is damaged, and is set aside"));
}

int run_check_tests(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(a_changed_key_or_value_is_found_by_every_kind_of_read),
        STATE_TEST(an_entry_that_has_vanished_is_not_taken_for_absent),
        STATE_TEST(a_changed_catalog_is_found_at_the_start),
        STATE_TEST(a_write_does_not_cover_up_damage),
        STATE_TEST(no_flipped_byte_gives_a_wrong_answer),
        STATE_TEST(damage_that_crashes_lmdb_stops_one_process_and_not_the_next),
        STATE_TEST(a_file_cut_short_while_it_is_open_stops_one_process_and_not_the_next),
    };
    return cmocka_run_group_tests_name("checks", tests, NULL, NULL);
}
