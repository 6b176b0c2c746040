/* One send, from the script's request to the effects of its call. */
#ifndef NEAP_SEND_H
#define NEAP_SEND_H

#include "effects.h"

/* neap_task_send, without its limit on what one call may send. */
bool neap_send_record(neap_effects *effects, int output, const char *topic, const neap_record *record,
                      neap_error *error);

#endif
