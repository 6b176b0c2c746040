#include "neap/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define NIL_SIZE UINT32_MAX

_Noreturn void neap_exit_out_of_memory(void)
{
    /* Not through the log, which allocates. */
    char text[256] = "neap: out of memory: the machine has none left\n";
    struct rlimit space, data;
    if (getrlimit(RLIMIT_AS, &space) == 0 && getrlimit(RLIMIT_DATA, &data) == 0 &&
        (space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY)) {
        bool is_data = data.rlim_cur < space.rlim_cur;
        (void)snprintf(text, sizeof text,
                       "neap: out of memory: raise the limit on %s (ulimit -%c), which is %ju KiB\n",
                       is_data ? "data" : "virtual memory", is_data ? 'd' : 'v',
                       (uintmax_t)((is_data ? data : space).rlim_cur / NEAP_KIB));
    }
    (void)!write(STDERR_FILENO, text, strlen(text));
    _exit(EXIT_FAILURE);
}

static void *checked(void *block)
{
    if (!block)
        neap_exit_out_of_memory();
    return block;
}

void *neap_alloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *neap_realloc(void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1));
}

char *neap_strdup(const char *text)
{
    return checked(strdup(text));
}

char *neap_format(const char *format, ...)
{
    neap_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

void neap_buffer_grow(neap_buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra + 1;
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : 64;
    buffer->capacity = capacity > needed ? capacity : needed;
    buffer->data = neap_realloc(buffer->data, buffer->capacity);
}

void neap_buffer_free(neap_buffer *buffer)
{
    free(buffer->data);
    *buffer = (neap_buffer){0};
}

void neap_buffer_vprintf(neap_buffer *buffer, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);

    size_t size = length > 0 ? (size_t)length : 0;
    char *room = neap_buffer_reserve(buffer, size + 1);
    (void)vsnprintf(room, size + 1, format, arguments);
    buffer->size += size;
}

void neap_buffer_printf(neap_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

static void append_half(neap_buffer *pairs, neap_bytes half)
{
    uint32_t size = half.data ? (uint32_t)half.size : NIL_SIZE;
    neap_buffer_append(pairs, &size, sizeof size);
    if (half.data)
        neap_buffer_append(pairs, half.data, half.size);
}

void neap_pairs_append(neap_buffer *pairs, neap_bytes name, neap_bytes value)
{
    append_half(pairs, name);
    append_half(pairs, value);
}

static neap_bytes take_half(neap_bytes *pairs)
{
    uint32_t size;
    memcpy(&size, pairs->data, sizeof size);
    neap_bytes half = size == NIL_SIZE ? NEAP_NIL : (neap_bytes){pairs->data + sizeof size, size};
    pairs->data += sizeof size + half.size;
    pairs->size -= sizeof size + half.size;
    return half;
}

bool neap_pairs_next(neap_bytes *pairs, neap_bytes *name, neap_bytes *value)
{
    if (pairs->size == 0)
        return false;
    *name = take_half(pairs);
    *value = take_half(pairs);
    return true;
}
