#include "log_replay.h"

#define SLICE_RECORDS 2048

void neap_replay_open(neap_env *env, neap_replay *replay, const neap_location *location, int64_t offset)
{
    *replay =
        (neap_replay){.reader = env->io->open(env->system, location->source, location->partition, offset),
                      .start = offset,
                      .position = offset,
                      .end = location->end,
                      .caught_up = offset >= location->end};
}

void neap_replay_close(neap_env *env, neap_replay *replay)
{
    if (replay->reader)
        env->io->close(env->system, replay->reader);
    replay->reader = NULL;
}

neap_replay_result neap_replay_poll(neap_env *env, neap_replay *replay, bool follow, neap_replay_apply *apply,
                                    void *argument, neap_error *error)
{
    for (int taken = 0; replay->reader && taken < SLICE_RECORDS; taken++) {
        const neap_record *record;
        neap_read read = env->io->peek(replay->reader, &record);
        if (read == NEAP_READ_GAP)
            return NEAP_REPLAY_GAP;
        replay->position = read == NEAP_READ_RECORD ? record->offset : env->io->position(replay->reader);
        replay->caught_up |= neap_has_reached(replay->end, replay->position, read);
        if (read != NEAP_READ_RECORD || (replay->caught_up && !follow))
            break;
        if (!apply(argument, record, error))
            return NEAP_REPLAY_FAILED;
        env->io->pop(replay->reader);
        neap_wake_at_once(env);
    }
    return NEAP_REPLAY_OK;
}

void neap_replay_add_progress(const neap_replay *replay, int64_t *done, int64_t *total)
{
    int64_t end = replay->end == NEAP_UNKNOWN_END ? replay->position : replay->end;
    if (end <= replay->start)
        return;
    *done += (replay->position < end ? replay->position : end) - replay->start;
    *total += end - replay->start;
}
