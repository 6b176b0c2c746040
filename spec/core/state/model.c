/* Random operations, checked against arrays. */
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"

#define KEY_COUNT 300
#define VALUE_LIMIT 6000
#define STEPS 3000

typedef struct {
    bool present, changed;
    uint32_t size, pattern;
    int64_t written_ms;
} cell;

typedef struct {
    cell cells[STORE_COUNT][KEY_COUNT];
} picture;

typedef struct {
    fixture *real;
    uint64_t seed;
    neap_bytes keys[KEY_COUNT]; /* In order. */
    picture now, saved;
    int saves;
    neap_buffer changelogs[STORE_COUNT];
    size_t saved_sizes[STORE_COUNT];
} model;

static size_t pick(model *self, size_t limit)
{
    return next_random(&self->seed) % limit;
}

static int compare_keys(const void *a, const void *b)
{
    return neap_bytes_compare(*(const neap_bytes *)a, *(const neap_bytes *)b);
}

/* They share long prefixes, differ by trailing zeros, and include the shortest and the longest. */
static void make_keys(model *self)
{
    static const size_t prefixes[] = {0, 0, 6, 13, 200, NEAP_KEY_LIMIT - 4};
    for (size_t count = 0; count < KEY_COUNT;) {
        size_t prefix = count ? prefixes[pick(self, NEAP_COUNT(prefixes))] : 0;
        size_t size = count ? prefix + pick(self, 5) : 0;
        char *bytes = memset(neap_alloc(size + 1, 1), 'p', prefix);
        for (size_t i = prefix; i < size; i++)
            bytes[i] = "\0\1p\xFF"[pick(self, 4)];
        neap_bytes key = {bytes, size};
        if (bsearch(&key, self->keys, count, sizeof key, compare_keys)) {
            free(bytes);
            continue;
        }
        self->keys[count++] = key;
        qsort(self->keys, count, sizeof key, compare_keys);
    }
}

static neap_bytes value_of(const cell *entry)
{
    static char value[VALUE_LIMIT];
    for (size_t i = 0; i < entry->size; i++)
        value[i] = (char)(entry->pattern + i * 7);
    return (neap_bytes){value, entry->size};
}

static bool is_visible(const model *self, int store, size_t key)
{
    const cell *entry = &self->now.cells[store][key];
    return entry->present && (store != TIMED || self->real->clock.now_ms < entry->written_ms + TTL_MS);
}

static void check_get(model *self, neap_store *real, int store, size_t key)
{
    neap_bytes found;
    MUST(self->real, neap_store_get(real, self->keys[key], &found, &self->real->error));
    assert_int_equal(found.data != NULL, is_visible(self, store, key));
    assert_true(!found.data || neap_bytes_equal(found, value_of(&self->now.cells[store][key])));
}

static void put(model *self, int store, size_t key)
{
    static const size_t limits[] = {1, 8, 8, 8, 40, 40, 400, VALUE_LIMIT};
    size_t size = pick(self, limits[pick(self, NEAP_COUNT(limits))]);
    cell *entry = &self->now.cells[store][key];
    *entry = (cell){true, true, (uint32_t)size, (uint32_t)pick(self, 256), self->real->clock.now_ms};
    MUST(self->real,
         neap_store_put(store_of(self->real, store), self->keys[key], value_of(entry), &self->real->error));
}

static void erase(model *self, int store, size_t key, neap_bytes bytes)
{
    cell *entry = &self->now.cells[store][key];
    entry->changed |= entry->present;
    entry->present = false;
    MUST(self->real, neap_store_delete(store_of(self->real, store), bytes, &self->real->error));
}

/* Passes on the bytes that each seek returns, as the runtime may. */
static void iterate(model *self, int store, size_t first, size_t steps, bool deleting)
{
    bool after = first > 0 && pick(self, 2);
    neap_bytes from = self->keys[first], key, value;
    for (size_t at = first + after; steps-- > 0; at++) {
        while (at < KEY_COUNT && !is_visible(self, store, at))
            at++;
        MUST(self->real,
             neap_store_seek(store_of(self->real, store), from, after, &key, &value, &self->real->error));
        assert_int_equal(key.data != NULL, at < KEY_COUNT);
        if (at >= KEY_COUNT)
            return;
        assert_true(neap_bytes_equal(key, self->keys[at]));
        assert_true(neap_bytes_equal(value, value_of(&self->now.cells[store][at])));
        if (deleting) {
            erase(self, store, at, key);
        } else {
            from = key;
            after = true;
        }
    }
}

static void call(model *self)
{
    picture before = self->now;
    for (size_t left = 1 + pick(self, 12); left > 0; left--) {
        int store = (int)pick(self, STORE_COUNT);
        size_t key = pick(self, pick(self, 3) ? KEY_COUNT : 8), choice = pick(self, 20);
        if (choice < 6)
            check_get(self, store_of(self->real, store), store, key);
        if (choice >= 3 && choice < 15)
            put(self, store, key);
        else if (choice == 15 || choice == 16)
            erase(self, store, key, self->keys[key]);
        else if (choice > 16)
            iterate(self, store, key, pick(self, 8), choice == 19);
    }
    if (pick(self, 5)) {
        neap_state_accept(self->real->state);
    } else {
        neap_state_undo(self->real->state);
        self->now = before;
    }
}

static void take(model *self, int store)
{
    neap_buffer *changelog = &self->changelogs[store];
    size_t start = changelog->size;
    MUST(self->real, neap_store_take_changes(store_of(self->real, store), changelog, &self->real->error));
    neap_bytes left = {neap_buffer_bytes(changelog).data + start, changelog->size - start}, key, value;
    while (neap_pairs_next(&left, &key, &value)) {
        assert_int_equal(key.data[0], 'k');
        neap_bytes plain = {key.data + 1, key.size - 1};
        const neap_bytes *known = bsearch(&plain, self->keys, KEY_COUNT, sizeof plain, compare_keys);
        assert_non_null(known);
        cell *entry = &self->now.cells[store][known - self->keys];
        assert_true(entry->changed);
        assert_int_equal(value.data != NULL, entry->present);
        entry->changed = false;
    }
    for (size_t i = 0; i < KEY_COUNT; i++)
        assert_false(self->now.cells[store][i].changed);
}

static void save(model *self)
{
    for (int store = 0; store < STORE_COUNT; store++) {
        take(self, store);
        self->saved_sizes[store] = self->changelogs[store].size;
    }
    self->saves++;
    MUST(self->real,
         neap_state_save(self->real->state, (neap_bytes){(char *)&self->saves, sizeof self->saves},
                         &self->real->error));
    self->saved = self->now;
}

/* A save that other work then interrupts, or that the next one takes up. */
static void begin_save(model *self)
{
    for (int store = 0; store < STORE_COUNT; store++)
        take(self, store);
    for (size_t slices = pick(self, 4); slices > 0; slices--)
        MUST(self->real,
             neap_state_save_slice(self->real->state, &(size_t){pick(self, 40)}, &self->real->error));
    if (pick(self, 3) == 0)
        save(self);
}

static void go_back(model *self)
{
    if (self->real->path && pick(self, 2))
        reopen(self->real);
    else
        MUST(self->real, neap_state_revert(self->real->state, &self->real->error));
    self->now = self->saved;
    for (int store = 0; store < STORE_COUNT; store++)
        self->changelogs[store].size = self->saved_sizes[store];
    neap_bytes label = neap_state_label(self->real->state);
    assert_true(self->saves ? neap_bytes_equal(label, (neap_bytes){(char *)&self->saves, sizeof self->saves})
                            : !label.data);
}

static void restore(model *self)
{
    fixture *real = self->real;
    for (int store = 0; store < STORE_COUNT; store++)
        take(self, store);
    MUST(real, neap_state_wipe(real->state, &real->error));
    assert_null(neap_state_label(real->state).data);
    for (int store = 0; store < STORE_COUNT; store++) {
        neap_bytes left = neap_buffer_bytes(&self->changelogs[store]), key, value;
        while (neap_pairs_next(&left, &key, &value)) {
            MUST(real, neap_store_restore(store_of(real, store), key, value, &real->error));
            if (pick(self, 500) == 0)
                MUST(real, neap_state_shrink(real->state, &real->error));
        }
    }
    save(self);
}

static void expire(model *self)
{
    neap_state_expire(self->real->state, KEY_COUNT);
    for (size_t key = 0; key < KEY_COUNT; key++)
        if (self->now.cells[TIMED][key].present && !is_visible(self, TIMED, key))
            self->now.cells[TIMED][key] = (cell){.changed = true};
}

static void check_totals(model *self)
{
    bool any_changed = false;
    for (int store = 0; store < STORE_COUNT; store++) {
        int64_t count = 0;
        for (size_t key = 0; key < KEY_COUNT; key++) {
            count += self->now.cells[store][key].present;
            any_changed |= self->now.cells[store][key].changed;
        }
        assert_int_equal(neap_store_count(store_of(self->real, store)), count);
    }
    assert_int_equal(neap_state_changed_bytes(self->real->state) > 0, any_changed);
}

static void step(model *self)
{
    fixture *real = self->real;
    size_t choice = pick(self, 1000);
    real->clock.now_ms += (int64_t)pick(self, 8);
    if (choice < 885)
        call(self);
    else if (choice < 900)
        begin_save(self);
    else if (choice < 925)
        MUST(real, neap_state_flush(real->state, &(size_t){pick(self, KEY_COUNT)}, &real->error));
    else if (choice < 945)
        MUST(real, neap_state_shrink(real->state, &real->error));
    else if (choice < 970)
        take(self, (int)pick(self, STORE_COUNT));
    else if (choice < 985)
        expire(self);
    else if (choice < 994)
        save(self);
    else if (choice < 999)
        go_back(self);
    else
        restore(self);
    check_totals(self);
}

static void run(fixture *real, uint64_t seed)
{
    print_message("seed %d\n", (int)seed);
    model *self = neap_alloc(1, sizeof *self);
    self->real = real;
    self->seed = seed;
    make_keys(self);
    MUST(real, neap_state_wipe(real->state, &real->error));
    for (int i = 0; i < STEPS; i++)
        step(self);
    for (int store = 0; store < STORE_COUNT; store++) {
        iterate(self, store, 0, KEY_COUNT + 1, false);
        neap_buffer_free(&self->changelogs[store]);
    }
    for (size_t key = 0; key < KEY_COUNT; key++)
        free((char *)self->keys[key].data);
    free(self);
}

static void a_named_copy_agrees_with_the_model(void **shared)
{
    for (uint64_t seed = 1; seed <= 4; seed++)
        run(*shared, seed);
}

static void a_temporary_copy_agrees_with_the_model(void **shared)
{
    fixture *real = *shared;
    free(real->path);
    real->path = NULL;
    reopen(real);
    for (uint64_t seed = 5; seed <= 16; seed++)
        run(real, seed);
}

int run_model_tests(void)
{
    const struct CMUnitTest tests[] = {STATE_TEST(a_named_copy_agrees_with_the_model),
                                       STATE_TEST(a_temporary_copy_agrees_with_the_model)};
    return cmocka_run_group_tests_name("model", tests, NULL, NULL);
}
