/* Reads a strftime format a piece at a time, for both writing and parsing. */
#ifndef NEAP_DIRECTIVES_H
#define NEAP_DIRECTIVES_H

#include "neap/bytes.h"
#include "neap/error.h"

typedef struct {
    char letter;   /* 0 for a byte that stands for itself. */
    char literal;  /* That byte. */
    char modifier; /* A flag for padding or case, the ':' of %:z, the digit of %3f, or 0. */
} neap_directive;

/* It starts with only `rest` set. */
typedef struct {
    neap_bytes rest;
    neap_bytes expansion; /* What is left of a short form, such as %F. */
} neap_directives;

/* Refuses an unknown directive, or a format that is too long. The next call needs one that has passed. */
bool neap_directives_check(neap_bytes format, neap_error *error);
/* False at the end. Short forms come as what they stand for. */
bool neap_directives_next(neap_directives *format, neap_directive *directive);

#endif
