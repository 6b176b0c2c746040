/* Makes a dead letter that its topic takes. It has the present for a time that would be refused, a key if the
 * topic is compacted, and leaves out as much of the record as it must to fit. */
#ifndef NEAP_DEAD_LETTER_H
#define NEAP_DEAD_LETTER_H

#include "call.h"

typedef struct {
    const neap_record *record; /* NULL for a timer or a window. */
    bool lacks_value;          /* The record had one, which was not kept. */
    neap_bytes key, value;     /* Where there is no record: a timer's key, or what a graph had kept. */
    int32_t partition;         /* Of the record, or else of the task; negative to name none. */
    const char *stage, *message;
} neap_dead_letter;

/* Fails only if the topic is missing, or too small for a few headers. */
bool neap_dead_letter_stage(neap_task *task, neap_send_buffer *sends, const neap_dead_letter *letter,
                            neap_error *error);
/* Under dead_letter, stages the letter for a call that raised. False if it cannot, which fails the job. */
bool neap_dead_letter_stage_for(neap_send_buffer *sends, const neap_call *call);

#endif
