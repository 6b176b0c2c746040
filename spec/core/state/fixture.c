#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>

#include "folders.h"

static void keep_log(void *log, neap_log_level level, neap_bytes message)
{
    (void)level;
    neap_buffer_printf(log, "%.*s\n", (int)message.size, message.data);
}

int fixture_set_up(void **shared)
{
    fixture *self = *shared = neap_alloc(1, sizeof *self);
    const char *root = getenv("TMPDIR");
    self->folder = neap_format("%s/neap-state-test-XXXXXX", root ? root : "/tmp");
    assert_non_null(mkdtemp(self->folder));
    self->path = neap_format("%s/copy", self->folder);
    self->clock.manual = true;
    self->specs[PLAIN] = (neap_store_spec){.name = "plain"};
    self->specs[TIMED] = (neap_store_spec){.name = "timed", .ttl_ms = TTL_MS};
    self->specs[RESERVED] = (neap_store_spec){.name = "reserved", .reserved = true};
    neap_log_redirect(keep_log, &self->log);
    reopen(self);
    return 0;
}

int fixture_tear_down(void **shared)
{
    fixture *self = *shared;
    close_state(self);
    int failed = folder_remove(self->folder);
    neap_log_redirect(NULL, NULL);
    neap_buffer_free(&self->log);
    free(self->folder);
    free(self->path);
    free(self);
    return failed;
}

void must_not_fail(const fixture *self, const char *file, int line)
{
    fail_msg("%s:%d: %s", file, line, self->error.message);
}

void assert_mentions(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("'%s' does not mention '%s'", text ? text : "(nothing)", part);
}

uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 33;
}

void close_state(fixture *self)
{
    neap_state_close(self->state);
    self->state = NULL;
}

bool try_reopen(fixture *self)
{
    close_state(self);
    self->log.size = 0;
    self->state = (self->is_sole ? neap_state_open_sole : neap_state_open)(
        self->path, self->specs, STORE_COUNT, &self->clock, &self->error);
    while (self->state && neap_state_rewrite_bytes(self->state) > 0)
        if (!neap_state_rewrite_slice(self->state, &self->error))
            close_state(self);
    return self->state != NULL;
}

void reopen(fixture *self)
{
    MUST(self, try_reopen(self));
}

neap_store *store_of(fixture *self, int store)
{
    return neap_state_store(self->state, store);
}

bool was_logged(const fixture *self, const char *part)
{
    return self->log.size > 0 && strstr(self->log.data, part);
}

void write_text(fixture *self, int store, const char *key, const char *value)
{
    MUST(self,
         value ? neap_store_put(store_of(self, store), neap_bytes_of(key), neap_bytes_of(value), &self->error)
               : neap_store_delete(store_of(self, store), neap_bytes_of(key), &self->error));
    neap_state_accept(self->state);
}

void expect_text(fixture *self, int store, const char *key, const char *value)
{
    neap_bytes found;
    MUST(self, neap_store_get(store_of(self, store), neap_bytes_of(key), &found, &self->error));
    if (!found.data != !value || !neap_bytes_equal(found, neap_bytes_of(value)))
        fail_msg("'%s' is '%.*s', not '%s'", key, (int)found.size, found.data ? found.data : "",
                 value ? value : "absent");
    neap_state_accept(self->state);
}

size_t take_all(fixture *self)
{
    neap_buffer pairs = {0};
    for (int store = 0; store < STORE_COUNT; store++)
        MUST(self, neap_store_take_changes(store_of(self, store), &pairs, &self->error));
    size_t count = 0;
    for (neap_bytes left = neap_buffer_bytes(&pairs), key, value; neap_pairs_next(&left, &key, &value);)
        count++;
    neap_buffer_free(&pairs);
    return count;
}

void checkpoint(fixture *self, const char *label)
{
    take_all(self);
    MUST(self, neap_state_save(self->state, neap_bytes_of(label), &self->error));
}

numbered make_numbered(int number, int round)
{
    numbered entry;
    (void)snprintf(entry.key, sizeof entry.key, "key-%08d", number);
    (void)snprintf(entry.value, sizeof entry.value, "%*d", number % 500 == 7 ? 5000 : 40, number + round);
    return entry;
}

static void each_numbered(fixture *self, int count, int round,
                          void (*act)(fixture *self, int store, const char *key, const char *value))
{
    for (int i = 0; i < count; i++) {
        numbered entry = make_numbered(i, round);
        act(self, PLAIN, entry.key, entry.value);
    }
}

void write_numbered(fixture *self, int count, int round)
{
    each_numbered(self, count, round, write_text);
}

void expect_numbered(fixture *self, int count, int round)
{
    each_numbered(self, count, round, expect_text);
    assert_int_equal(neap_store_count(store_of(self, PLAIN)), count);
}
