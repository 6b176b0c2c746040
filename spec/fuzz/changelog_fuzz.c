/* Restores any bytes as changelog records. What is accepted must read back alike by key and in order. */
#include <assert.h>

#include "state.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A length byte and then the bytes; 255 is nil. */
static neap_bytes take_field(neap_bytes *input)
{
    if (input->size == 0)
        return NEAP_NIL;
    size_t wanted = (unsigned char)input->data[0], left = input->size - 1;
    neap_bytes field =
        wanted == 255 ? NEAP_NIL : (neap_bytes){input->data + 1, wanted < left ? wanted : left};
    *input = (neap_bytes){input->data + 1 + field.size, left - field.size};
    return field;
}

static void restore_all(neap_store *store, neap_bytes input, bool has_ttl)
{
    neap_error error;
    while (input.size > 0) {
        neap_bytes key = take_field(&input), value = take_field(&input), found;
        if (!neap_store_restore(store, key, value, &error))
            continue;
        bool ok = neap_store_get(store, (neap_bytes){key.data + 1, key.size - 1}, &found, &error);
        assert(ok && (has_ttl || !found.data == !value.data));
        assert(!found.data || (value.data && found.size < value.size &&
                               memcmp(found.data, value.data + value.size - found.size, found.size) == 0));
    }
}

static void read_all(neap_store *store)
{
    neap_error error;
    neap_bytes key = NEAP_NIL, value, again;
    for (bool after = false;; after = true) {
        neap_bytes previous = key;
        bool ok = neap_store_seek(store, previous, after, &key, &value, &error);
        assert(ok);
        if (!key.data)
            return;
        assert(!after || neap_bytes_compare(previous, key) < 0);
        ok = neap_store_get(store, key, &again, &error);
        assert(ok && again.data && neap_bytes_equal(value, again));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const neap_store_spec specs[] = {{.name = "plain"}, {.name = "timed", .ttl_ms = 1000}};
    static const neap_clock clock = {.manual = true, .now_ms = 5000};
    neap_error error;
    neap_state *state = neap_state_open(NULL, specs, NEAP_COUNT(specs), &clock, &error);
    assert(state);
    for (int i = 0; i < (int)NEAP_COUNT(specs); i++) {
        neap_store *store = neap_state_store(state, i);
        restore_all(store, (neap_bytes){(const char *)data, size}, specs[i].ttl_ms != 0);
        neap_state_expire(state, 4);
        read_all(store);
    }
    neap_state_close(state);
    return 0;
}
