/* Sends in order, copied into one block: those of a call, a parked task, a snapshot or the outbox. */
#ifndef NEAP_SEND_BUFFER_H
#define NEAP_SEND_BUFFER_H

#include "neap/metrics.h"
#include "neap/system.h"

/* Followed by the record's bytes. */
typedef struct {
    neap_destination *destination;       /* NULL while it is deferred. */
    struct neap_deferred_send *deferred; /* One block, which the buffer frees; see parking.h. */
    neap_metric *messages;
    neap_record record;
} neap_buffered_send;

/* Zeroed is empty. */
typedef struct {
    neap_buffer bytes;
    size_t deferred; /* How many wait for their topics to be looked up. */
} neap_send_buffer;

/* Returns the copy of the record, which holds until the buffer changes. */
neap_record *neap_send_buffer_add(neap_send_buffer *buffer, neap_destination *destination,
                                  struct neap_deferred_send *deferred, neap_metric *messages,
                                  const neap_record *record);
/* Gives the send at `at`, which starts at 0, and moves that on. NULL at the end. */
const neap_buffered_send *neap_send_buffer_next(neap_send_buffer *buffer, size_t *at);
/* Appends all of `from`, and leaves it empty. */
void neap_send_buffer_move(neap_send_buffer *to, neap_send_buffer *from);
/* Likewise, but only the sends whose destinations are `written_by_commit`. None may be deferred. */
void neap_send_buffer_move_for_commit(neap_send_buffer *to, neap_send_buffer *from);
/* The first keeps its memory, unless that is a lot. */
void neap_send_buffer_clear(neap_send_buffer *buffer);
void neap_send_buffer_free(neap_send_buffer *buffer);

#endif
