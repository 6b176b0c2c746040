/* Borrowed bytes, growable buffers and allocation. */
#ifndef NEAP_BYTES_H
#define NEAP_BYTES_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define NEAP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NEAP_KIB ((size_t)1024)
#define NEAP_MIB (NEAP_KIB * 1024)

/* Says that memory has run out, and under which limit, and exits with status 1. Recovery treats that like any
 * crash. Safe from any thread. */
__attribute__((noreturn)) void neap_exit_out_of_memory(void);

/* These exit in that way when there is no memory left. Release with free. */
__attribute__((returns_nonnull)) void *neap_alloc(size_t count, size_t size); /* Zeroed. */
__attribute__((returns_nonnull)) void *neap_realloc(void *block, size_t size);
__attribute__((returns_nonnull)) char *neap_strdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *neap_format(const char *format, ...);

/* Starts loading the first few cache lines of a block that is soon to be used. Any address will do. */
static inline void neap_prefetch(const void *block, size_t size)
{
    enum { LINE_BYTES = 64, MOST_BYTES = 512 };
    for (size_t at = 0; at < size && at < MOST_BYTES; at += LINE_BYTES)
        __builtin_prefetch((const void *)((uintptr_t)block + at)); // NOLINT(performance-no-int-to-ptr)
}

/* A NULL `data` is nil, which differs from empty. */
typedef struct {
    const char *data;
    size_t size;
} neap_bytes;

#define NEAP_NIL ((neap_bytes){NULL, 0})

static inline neap_bytes neap_bytes_of(const char *text)
{
    return (neap_bytes){text, text ? strlen(text) : 0};
}

/* Orders by byte, a prefix first. Nil compares as empty. */
static inline int neap_bytes_compare(neap_bytes a, neap_bytes b)
{
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool neap_bytes_equal(neap_bytes a, neap_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Unlike that, tells nil from empty. */
static inline bool neap_bytes_same(neap_bytes a, neap_bytes b)
{
    return a.data && b.data ? neap_bytes_equal(a, b) : a.data == b.data;
}

/* All but the first `size` bytes. */
static inline neap_bytes neap_bytes_after(neap_bytes bytes, size_t size)
{
    return (neap_bytes){bytes.data + size, bytes.size - size};
}

static inline bool neap_bytes_start_with(neap_bytes text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

/* Eight bytes, big-endian, as Java writes a Long. */
static inline void neap_int64_write(char *out, int64_t number)
{
    for (int i = 0; i < 8; i++)
        out[i] = (char)((uint64_t)number >> (56 - 8 * i));
}

static inline int64_t neap_int64_read(const char *in)
{
    uint64_t number = 0;
    for (int i = 0; i < 8; i++)
        number = number << 8 | (unsigned char)in[i];
    return (int64_t)number;
}

/* Zeroed is empty. Growing moves `data`. */
typedef struct {
    char *data;
    size_t size, capacity;
} neap_buffer;

void neap_buffer_grow(neap_buffer *buffer, size_t extra);
void neap_buffer_free(neap_buffer *buffer);
/* Appends, and keeps a NUL after the contents. */
__attribute__((format(printf, 2, 3))) void neap_buffer_printf(neap_buffer *buffer, const char *format, ...);
__attribute__((format(printf, 2, 0))) void neap_buffer_vprintf(neap_buffer *buffer, const char *format,
                                                               va_list arguments);

/* Returns room for `extra` bytes at the end; the caller adds what it wrote to `size`. */
static inline char *neap_buffer_reserve(neap_buffer *buffer, size_t extra)
{
    if (buffer->capacity - buffer->size <= extra)
        neap_buffer_grow(buffer, extra);
    return buffer->data + buffer->size;
}

static inline void neap_buffer_append(neap_buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(neap_buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

static inline void neap_buffer_append_byte(neap_buffer *buffer, char byte)
{
    *neap_buffer_reserve(buffer, 1) = byte;
    buffer->size++;
}

/* Never nil. */
static inline neap_bytes neap_buffer_bytes(const neap_buffer *buffer)
{
    return (neap_bytes){buffer->data ? buffer->data : "", buffer->size};
}

/* A list of pairs packed into bytes: a record's headers, or a store's changed keys. Either half may be nil.
 * Each half is a uint32_t for its size and then its bytes. Only the copy of a table stores that. */
void neap_pairs_append(neap_buffer *pairs, neap_bytes name, neap_bytes value);
/* Takes the first pair off `pairs`; false when none is left. */
bool neap_pairs_next(neap_bytes *pairs, neap_bytes *name, neap_bytes *value);

#endif
