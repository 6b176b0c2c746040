/* Words for a call that did not succeed. The caller frees the buffers. */
#ifndef NEAP_CALL_TEXT_H
#define NEAP_CALL_TEXT_H

#include "call.h"

/* As the label of neap_errors_total and the header of a dead letter give it. */
const char *neap_call_label(const neap_call *call);
/* Which call it was, on which record, and why it did what `verb` says. */
neap_buffer neap_call_describe(const neap_call *call, const char *verb);
/* The same without its error. */
neap_buffer neap_call_describe_place(const neap_call *call, const char *verb);
/* The same for "failed", with the traceback. */
neap_buffer neap_call_describe_failure(const neap_call *call);
/* Appends its first record's key and value, as private parts. */
void neap_call_show_message(const neap_call *call, neap_buffer *text);

#endif
