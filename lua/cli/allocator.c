/* What the command needs of mimalloc beyond malloc. This file is built only with it. */
#include <errno.h>
#include <mimalloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "neap/bytes.h"

#define LAZY_ZERO_BYTES NEAP_MIB

/* LMDB takes 2 MiB from calloc for each local copy, and mostly uses a page of it. mimalloc 2.0 writes zeros
 * to all of it, which makes it resident. So let the kernel zero a large block, as its pages are first used.
 */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
__attribute__((visibility("default"))) void *calloc(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes < LAZY_ZERO_BYTES)
        return mi_calloc(count, size);
    char *block = mi_malloc(bytes);
    if (!block)
        return NULL;
    size_t page = (size_t)getpagesize(), head = -(uintptr_t)block % page;
    size_t pages = (bytes - head) / page * page;
    if (madvise(block + head, pages, MADV_DONTNEED) != 0)
        pages = 0;
    memset(block, 0, head);
    memset(block + head + pages, 0, bytes - head - pages);
    return block;
}

static void on_error(int code, void *argument)
{
    (void)argument;
    if (code == ENOMEM)
        neap_exit_out_of_memory();
}

/* librdkafka would abort on a failed allocation, and not say why. */
__attribute__((constructor)) static void hear_of_errors(void)
{
    mi_register_error(on_error, NULL);
}
