/* Rewriting a copy at its start: migration from format 1, slices, and copies that are the only one. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../../core/state/catalog.h" /* Another layer has a header of this name. */
#include "fixture.h"
#include "saved_stat.h"

#define OLD_ENTRIES 12000

static void append_number(neap_buffer *out, uint64_t number)
{
    neap_int64_write(neap_buffer_reserve(out, 8), (int64_t)number);
    out->size += 8;
}

static void append_text(neap_buffer *out, const char *text)
{
    append_number(out, strlen(text));
    neap_buffer_append(out, text, strlen(text));
}

/* As the first release wrote it: entries with no checksums, and a catalog with no hash of the last key. */
static neap_buffer make_format_1(fixture *self)
{
    close_state(self);
    MDB_txn *txn = begin_editing(self->path);
    neap_buffer value = {0}, catalog = {0};
    uint64_t sum = 0;
    for (int i = 0; i < OLD_ENTRIES; i++) {
        numbered entry = make_numbered(i, 1);
        value.size = 0;
        neap_buffer_printf(&value, "\1%s", entry.value);
        edit_record(txn, PLAIN, neap_bytes_of(entry.key), neap_buffer_bytes(&value));
        sum += neap_hash(neap_buffer_bytes(&value), neap_hash(neap_bytes_of(entry.key), 0));
    }
    append_number(&catalog, 1);
    append_text(&catalog, "old label");
    for (int store = 0; store < STORE_COUNT; store++) {
        append_text(&catalog, self->specs[store].name);
        append_number(&catalog, store == PLAIN ? OLD_ENTRIES : 0);
        append_number(&catalog, store == PLAIN ? sum : 0);
    }
    append_number(&catalog, neap_hash(neap_buffer_bytes(&catalog), 0));
    edit_record(txn, NEAP_CATALOG_SECTION, NEAP_NIL, neap_buffer_bytes(&catalog));
    end_editing(txn);
    neap_saved_stat_write(self->path);
    neap_buffer_free(&value);
    neap_buffer_free(&catalog);
    return read_file(self->path);
}

static void expect_file(const char *path, neap_buffer *expected)
{
    neap_buffer found = read_file(path);
    assert_true(neap_bytes_equal(neap_buffer_bytes(&found), neap_buffer_bytes(expected)));
    neap_buffer_free(&found);
    neap_buffer_free(expected);
}

static void expect_old_entries(fixture *self)
{
    assert_true(neap_bytes_equal(neap_state_label(self->state), neap_bytes_of("old label")));
    expect_numbered(self, OLD_ENTRIES, 1);
}

static void format_1_is_migrated_whole_and_once(void **shared)
{
    fixture *self = *shared;
    neap_buffer old = make_format_1(self);
    reopen(self);
    assert_true(was_logged(self, "older format"));
    expect_old_entries(self);
    reopen(self);
    assert_int_equal(self->log.size, 0);
    expect_old_entries(self);
    neap_buffer_free(&old);
}

static void a_rewrite_that_is_given_up_leaves_the_old_file(void **shared)
{
    fixture *self = *shared;
    neap_buffer old = make_format_1(self);
    MUST(self,
         self->state = neap_state_open(self->path, self->specs, STORE_COUNT, &self->clock, &self->error));
    MUST(self, neap_state_rewrite_slice(self->state, &self->error));
    assert_int_equal(neap_state_rewrite_bytes(self->state), old.size);
    char *draft = neap_format("%s.new", self->path);
    assert_int_equal(access(draft, F_OK), 0);
    close_state(self);
    assert_int_equal(access(draft, F_OK), -1);
    free(draft);
    expect_file(self->path, &old);
    reopen(self);
    expect_old_entries(self);
}

static void a_sole_copy_is_kept_when_the_process_that_reads_it_is_killed(void **shared)
{
    fixture *self = *shared;
    neap_buffer old = make_format_1(self);
    MUST(self, self->state =
                   neap_state_open_sole(self->path, self->specs, STORE_COUNT, &self->clock, &self->error));
    MUST(self, neap_state_rewrite_slice(self->state, &self->error));
    neap_buffer children = read_file("/proc/thread-self/children");
    neap_buffer_append_byte(&children, '\0');
    pid_t reader = (pid_t)strtol(children.data, NULL, 10);
    neap_buffer_free(&children);
    assert_true(reader > 0 && kill(reader, SIGKILL) == 0);
    while (neap_state_rewrite_slice(self->state, &self->error))
        assert_true(neap_state_rewrite_bytes(self->state) > 0);
    assert_mentions(self->error.message, "was killed");
    close_state(self);
    expect_file(self->path, &old);
}

static void a_sole_copy_that_is_damaged_is_set_aside_and_not_migrated(void **shared)
{
    fixture *self = *shared;
    neap_buffer old = make_format_1(self);
    char *last = memmem(old.data, old.size, " 12000", 6);
    assert_non_null(last);
    last[5] = '1';
    overwrite_file(self->path, old.data, old.size);
    neap_saved_stat_write(self->path);
    self->is_sole = true;
    reopen(self);
    assert_null(neap_state_label(self->state).data);
    char *aside = neap_format("%s.damaged", self->path);
    assert_true(was_logged(self, aside));
    expect_file(aside, &old);
    free(aside);
}

static void a_sole_copy_keeps_a_store_that_the_job_has_lost(void **shared)
{
    fixture *self = *shared;
    neap_buffer old = make_format_1(self);
    self->is_sole = true;
    self->specs[PLAIN].name = "renamed";
    reopen(self);
    assert_int_equal(neap_store_count(store_of(self, PLAIN)), 0);
    write_text(self, PLAIN, "a", "new");
    MUST(self, neap_state_shrink(self->state, &self->error)); /* Uses the scratch space. */
    checkpoint(self, "old label");
    reopen(self);
    assert_int_equal(self->log.size, 0);

    self->specs[PLAIN].name = "plain";
    reopen(self);
    expect_old_entries(self);
    self->specs[PLAIN].name = "renamed";
    reopen(self);
    expect_text(self, PLAIN, "a", "new");
    neap_buffer_free(&old);
}

int run_rewrite_tests(void)
{
    const struct CMUnitTest tests[] = {
        STATE_TEST(format_1_is_migrated_whole_and_once),
        STATE_TEST(a_rewrite_that_is_given_up_leaves_the_old_file),
        STATE_TEST(a_sole_copy_is_kept_when_the_process_that_reads_it_is_killed),
        STATE_TEST(a_sole_copy_that_is_damaged_is_set_aside_and_not_migrated),
        STATE_TEST(a_sole_copy_keeps_a_store_that_the_job_has_lost),
    };
    return cmocka_run_group_tests_name("rewrites", tests, NULL, NULL);
}
