/* A state in a folder of its own, for one test. */
#ifndef NEAP_SPEC_STATE_FIXTURE_H
#define NEAP_SPEC_STATE_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <lmdb.h>

#include "state.h"

enum { PLAIN, TIMED, RESERVED, STORE_COUNT };
#define TTL_MS 1000
#define ENTRIES 1500
#define PAGE ((size_t)4096)

typedef struct {
    char *folder, *path;
    neap_clock clock;
    neap_store_spec specs[STORE_COUNT];
    bool is_sole;
    neap_state *state;
    neap_error error;
    neap_buffer log;
} fixture;

int fixture_set_up(void **shared);
int fixture_tear_down(void **shared);
#define STATE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

/* Fails the test with the error's own words. */
#define MUST(self, call) ((call) ? (void)0 : must_not_fail((self), __FILE__, __LINE__))
void must_not_fail(const fixture *self, const char *file, int line);
void assert_mentions(const char *text, const char *part);

uint64_t next_random(uint64_t *seed);
void close_state(fixture *self);
/* Both see a rewrite through to its end. */
bool try_reopen(fixture *self);
void reopen(fixture *self);
neap_store *store_of(fixture *self, int store);
bool was_logged(const fixture *self, const char *part);

/* One call's worth each. A NULL value deletes, or expects nothing. */
void write_text(fixture *self, int store, const char *key, const char *value);
void expect_text(fixture *self, int store, const char *key, const char *value);
/* Takes all changes, and returns how many there were. */
size_t take_all(fixture *self);
void checkpoint(fixture *self, const char *label);

/* Numbered entries in PLAIN, whose values depend on `round`. A few are longer than a page. */
typedef struct {
    char key[32], value[6000];
} numbered;

numbered make_numbered(int number, int round);
void write_numbered(fixture *self, int count, int round);
void expect_numbered(fixture *self, int count, int round);

neap_buffer read_file(const char *path);
/* In place, and with a time that the saved stat does not have. */
void overwrite_file(const char *path, const char *bytes, size_t size);
/* Three saves of ENTRIES numbered entries, so that the file has free pages and an older snapshot. Closes the
 * state, and gives the file. */
neap_buffer make_copy(fixture *self);
/* Change records through LMDB, as another program would. A nil value deletes. */
MDB_txn *begin_editing(const char *path);
void edit_record(MDB_txn *txn, int section, neap_bytes key, neap_bytes value);
void end_editing(MDB_txn *txn);
void rewrite_record(const char *path, int section, neap_bytes key, neap_bytes value);

int run_store_tests(void);
int run_model_tests(void);
int run_fault_tests(void);
int run_check_tests(void);
int run_rewrite_tests(void);
int run_folder_tests(void);

#endif
