/* What a running task does with its turn: timers, its window, the ends of its inputs, and messages. A turn
 * ends once the environment is interrupted.
 */
#ifndef NEAP_TURN_H
#define NEAP_TURN_H

#include "call.h"
#include "flush.h"

#define NEAP_TURN_MESSAGES 512

typedef struct {
    int64_t window_at_ms;
    int cut_turns; /* In a row, that a timer or the window ended before any message. */
} neap_turn;

/* Lets a task whose code has started run. After a reload, its window comes no later than it would have. */
void neap_turn_start(neap_task *task);

/* Goes on with the call that waits, if there is one. False if the task cannot then make another;
 * `supply` is then COMING for a wait that is too short to be idle time. */
bool neap_turn_begin(neap_task *task, neap_supply *supply);
/* All that a task is called for but messages and event timers. */
void neap_turn_serve_events(neap_task *task);
/* Between those and the messages. */
void neap_turn_note_messages_next(neap_task *task);
bool neap_turn_has_messages(neap_task *task, neap_supply *supply);
/* Processes up to `quota` messages, or one batch, and the event timers among them. Returns what is left. */
neap_supply neap_turn_serve_messages(neap_task *task, int64_t quota);

/* Makes the parked call again for its send to fail. False if it did not send the same, as when the first call
 * emptied a buffer in `self`. */
bool neap_turn_repeat_parked_call(neap_task *task);
/* Undoes it, to be made again once the registry has answered. */
void neap_turn_postpone_parked_call(neap_task *task);

#endif
