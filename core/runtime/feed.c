#include "feed.h"

#define SLICE_RECORDS 2048

void neap_feed_open(neap_container *container, neap_feed *feed, const neap_location *location, int64_t offset)
{
    *feed = (neap_feed){
        .reader = container->io->open(container->system, location->source, location->partition, offset),
        .start = offset,
        .position = offset,
        .end = location->end,
        .caught_up = offset >= location->end};
}

void neap_feed_close(neap_container *container, neap_feed *feed)
{
    if (feed->reader)
        container->io->close(container->system, feed->reader);
    feed->reader = NULL;
}

neap_feed_result neap_feed_pump(neap_container *container, neap_feed *feed, bool follow,
                                neap_feed_apply *apply, void *argument, neap_error *error)
{
    for (int taken = 0; feed->reader && taken < SLICE_RECORDS; taken++) {
        const neap_record *record;
        neap_read read = container->io->peek(feed->reader, &record);
        if (read == NEAP_READ_GAP)
            return NEAP_FEED_GAP;
        feed->position = read == NEAP_READ_RECORD ? record->offset : container->io->position(feed->reader);
        feed->caught_up |= neap_has_reached(feed->end, feed->position, read);
        if (read != NEAP_READ_RECORD || (feed->caught_up && !follow))
            break;
        if (!apply(argument, record, error))
            return NEAP_FEED_FAILED;
        container->io->pop(feed->reader);
        neap_wake_at_once(container);
    }
    return NEAP_FEED_OK;
}

void neap_feed_add_progress(const neap_feed *feed, int64_t *done, int64_t *total)
{
    int64_t end = feed->end == NEAP_UNKNOWN_END ? feed->position : feed->end;
    if (end <= feed->start)
        return;
    *done += (feed->position < end ? feed->position : end) - feed->start;
    *total += end - feed->start;
}
