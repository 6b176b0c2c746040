/* The topics that one container writes to. */
#include "cluster.h"

#include <stdlib.h>
#include <utlist.h>

#define MAX_RECORD_BYTES NEAP_MIB

/* Starts a lookup, or uses up its answer. */
static bool has_answer(memory_member *member, const memory_topic *topic)
{
    memory_lookup *lookup;
    LL_SEARCH_SCALAR(member->lookups, lookup, topic, topic);
    if (!lookup) {
        lookup = neap_alloc(1, sizeof *lookup);
        lookup->topic = topic;
        LL_PREPEND(member->lookups, lookup);
    }
    if (!lookup->answered)
        return false;
    LL_DELETE(member->lookups, lookup);
    free(lookup);
    return true;
}

static memory_destination *add_destination(memory_member *member, memory_topic *topic, memory_outlet *outlet)
{
    memory_destination *added = neap_alloc(1, sizeof *added);
    *added = (memory_destination){{.topic = topic->name,
                                   .partition_count = topic->partition_count,
                                   .max_record_bytes = MAX_RECORD_BYTES},
                                  topic,
                                  outlet,
                                  (int16_t)member->destination_count++};
    member->destinations = neap_realloc(member->destinations, member->destination_count * sizeof added);
    return member->destinations[added->index] = added;
}

neap_lookup neap_memory_destination(neap_system *system, const neap_stream *output, const char *topic,
                                    neap_destination **destination, neap_error *error)
{
    memory_member *member = (memory_member *)system;
    memory_outlet *outlet = neap_memory_outlet(member->cluster, output->id);
    memory_topic *found = neap_memory_topic(member->cluster, topic);
    memory_destination *known = NULL;
    for (size_t i = 0; i < member->destination_count && !known; i++)
        if (member->destinations[i]->outlet == outlet && member->destinations[i]->topic == found)
            known = member->destinations[i];

    bool slow = (member->faults.slow_lookups || member->faults.hold_lookups) &&
                output->role != NEAP_STREAM_CHANGELOG && (!known || known->base.gone);
    if (slow && !has_answer(member, found)) {
        neap_error_set(error, "the cluster has not answered about the topic '%s'", topic);
        return NEAP_UNAVAILABLE;
    }
    if (found->withdrawn) {
        neap_error_set(error, "the topic '%s' does not exist", topic);
        return NEAP_NOT_FOUND;
    }
    if (!known && member->destination_count == INT16_MAX) {
        neap_error_set(error, "topic '%s' is one too many: a spec can write to %d topics", topic, INT16_MAX);
        return NEAP_NOT_FOUND;
    }
    *destination = &(known ? known : add_destination(member, found, outlet))->base;
    (*destination)->gone = false;
    return NEAP_FOUND;
}

void neap_memory_refresh_destinations(memory_member *member)
{
    for (memory_lookup *lookup = member->lookups; lookup; lookup = lookup->next)
        lookup->answered |= !member->faults.hold_lookups;
    for (size_t i = 0; i < member->destination_count; i++) {
        memory_destination *destination = member->destinations[i];
        destination->base.partition_count = destination->topic->partition_count;
        destination->base.gone |= destination->topic->withdrawn;
    }
}

bool neap_memory_can_answer_lookup(const memory_member *member)
{
    const memory_lookup *unanswered;
    LL_SEARCH_SCALAR(member->lookups, unanswered, answered, false);
    return unanswered && !member->faults.hold_lookups;
}

void neap_memory_free_destinations(memory_member *member)
{
    for (memory_lookup *lookup = member->lookups, *next; lookup; lookup = next) {
        next = lookup->next;
        free(lookup);
    }
    for (size_t i = 0; i < member->destination_count; i++)
        free(member->destinations[i]);
    free(member->destinations);
}

void neap_cluster_withdraw(neap_cluster *cluster, const char *topic, bool withdrawn)
{
    neap_memory_topic(cluster, topic)->withdrawn = withdrawn;
}
