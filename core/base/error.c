#include "neap/error.h"

#include <stdio.h>

#include "neap/bytes.h"

void neap_error_set(neap_error *error, const char *format, ...)
{
    char message[sizeof error->message]; /* The arguments may point into the error itself. */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(error->message, message, strlen(message) + 1);
}
