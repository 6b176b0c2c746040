#include "flush.h"

#include "neap/clock.h"

#define LONGEST_PAUSE_MS 100

bool neap_flush_note_poll(neap_flush *flush, neap_supply supply, int64_t now_ms)
{
    if (!flush->worked || supply == NEAP_SUPPLY_READY)
        return false;
    if (!flush->paused) {
        flush->paused = true;
        flush->paused_at_ms = now_ms;
    }
    if (supply == NEAP_SUPPLY_COMING && now_ms < neap_flush_deadline(flush))
        return false;
    flush->worked = flush->paused = false;
    return true;
}

unsigned neap_flush_take_requests(neap_flush *flush)
{
    unsigned requests = flush->requests;
    flush->requests = 0;
    return requests;
}

int64_t neap_flush_deadline(const neap_flush *flush)
{
    return flush->paused ? neap_time_after(flush->paused_at_ms, LONGEST_PAUSE_MS) : NEAP_NEVER;
}
