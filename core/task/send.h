/* One send, from the script's request to the buffer of its call. */
#ifndef NEAP_SEND_H
#define NEAP_SEND_H

#include "neap/task.h"
#include "send_buffer.h"

/* neap_task_send, without its limit on what one call may send. */
bool neap_send_record(neap_task *task, neap_send_buffer *sends, int output, const char *topic,
                      const neap_record *record, neap_error *error);

#endif
