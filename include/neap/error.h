/* Errors are values: a function returns failure and fills a neap_error, which holds nothing to free. */
#ifndef NEAP_ERROR_H
#define NEAP_ERROR_H

#include <stdbool.h>

typedef struct {
    char message[4096]; /* What went wrong, where, and what to do; cut short if need be. */
} neap_error;

/* Fills `error` and returns false. The arguments may include `error->message`, to add context to it. */
__attribute__((format(printf, 2, 3))) void neap_error_set(neap_error *error, const char *format, ...);
#define neap_fail(...) (neap_error_set(__VA_ARGS__), false)

#endif
