#include "repeats.h"

#include <sys/param.h>

#define MOST_BYTES (64 * NEAP_KIB)

void neap_repeats_draw(neap_repeats *repeats, void *value, size_t size)
{
    if (repeats->given >= MOST_BYTES)
        return;
    if (repeats->given < repeats->values.size)
        memcpy(value, repeats->values.data + repeats->given, size);
    else
        neap_buffer_append(&repeats->values, value, size);
    repeats->given += size;
}

void neap_repeats_note_wait(neap_repeats *repeats)
{
    repeats->before_last_wait = MAX(repeats->before_last_wait, repeats->given);
}

void neap_repeats_note_answer(neap_repeats *repeats)
{
    repeats->before_last_answer = repeats->given;
}

void neap_repeats_keep_answered(neap_repeats *repeats)
{
    repeats->before_last_wait = repeats->before_last_answer;
}

void neap_repeats_rewind(neap_repeats *repeats)
{
    repeats->values.size = repeats->before_last_wait;
    repeats->given = repeats->before_last_answer = 0;
}

void neap_repeats_free(neap_repeats *repeats)
{
    neap_buffer_free(&repeats->values);
    *repeats = (neap_repeats){0};
}
