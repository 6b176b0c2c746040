/* Who owns which task. A task reaches its heir only after its owner has released it, or was expelled. */
#include "cluster.h"

#include <assert.h>

static int32_t *items(const neap_buffer *list)
{
    return (void *)list->data;
}

static size_t length(const neap_buffer *list)
{
    return list->size / sizeof(int32_t);
}

static void add(neap_buffer *list, int32_t task)
{
    neap_buffer_append(list, &task, sizeof task);
}

int32_t neap_memory_task_count(const memory_member *member)
{
    int32_t count = 0;
    for (int i = 0; i < member->source_count; i++)
        if (member->sources[i].role == NEAP_STREAM_INPUT && member->sources[i].partition_count > count)
            count = member->sources[i].partition_count;
    return count;
}

static void add_seats(neap_cluster *cluster, int32_t count)
{
    if (count <= cluster->seat_count)
        return;
    cluster->seats = neap_realloc(cluster->seats, (size_t)count * sizeof *cluster->seats);
    while (cluster->seat_count < count)
        cluster->seats[cluster->seat_count++] = (memory_seat){.heir = cluster->members};
}

void neap_memory_join(memory_member *member)
{
    neap_cluster *cluster = member->cluster;
    if (!cluster->members)
        cluster->seat_count = 0;
    memory_member **link = &cluster->members;
    while (*link)
        link = &(*link)->next;
    *link = member;
    add_seats(cluster, neap_memory_task_count(member));
}

static void unseat(memory_member *member)
{
    for (int32_t i = 0; i < member->cluster->seat_count; i++) {
        memory_seat *seat = &member->cluster->seats[i];
        if (seat->owner == member)
            seat->owner = NULL;
        if (seat->heir == member)
            seat->heir = NULL;
    }
}

void neap_memory_leave(memory_member *member)
{
    unseat(member);
    memory_member **link = &member->cluster->members;
    while (*link != member)
        link = &(*link)->next;
    *link = member->next;
    neap_buffer_free(&member->tasks);
    neap_buffer_free(&member->moving);
}

void neap_cluster_expel(neap_system *system)
{
    memory_member *member = (memory_member *)system;
    unseat(member);
    member->fenced = length(&member->tasks) > 0;
}

void neap_cluster_assign(neap_system *system, const int32_t *partitions, size_t count)
{
    memory_member *member = (memory_member *)system;
    neap_cluster *cluster = member->cluster;
    for (int32_t i = 0; i < cluster->seat_count; i++)
        if (cluster->seats[i].heir == member)
            cluster->seats[i].heir = NULL;
    for (size_t i = 0; i < count; i++) {
        add_seats(cluster, partitions[i] + 1);
        cluster->seats[partitions[i]].heir = member;
    }
}

/* Fills `moving` with what must go, else with what may come. */
static neap_event_kind plan_move(memory_member *member)
{
    const memory_seat *seats = member->cluster->seats;
    member->moving.size = 0;
    for (size_t i = 0; i < length(&member->tasks); i++) {
        int32_t task = items(&member->tasks)[i];
        if (member->fenced || seats[task].heir != member)
            add(&member->moving, task);
    }
    if (member->moving.size > 0)
        return member->fenced ? NEAP_EVENT_LOST : NEAP_EVENT_REVOKED;

    for (int32_t task = 0, count = neap_memory_task_count(member); task < count; task++)
        if (seats[task].heir == member && !seats[task].owner)
            add(&member->moving, task);
    return NEAP_EVENT_ASSIGNED;
}

bool neap_memory_rebalance(memory_member *member, neap_event *event)
{
    if (member->releasing || member->faults.hold_assignment)
        return false;
    add_seats(member->cluster, neap_memory_task_count(member));
    neap_event_kind kind = plan_move(member);
    bool due = member->moving.size > 0 || !member->greeted;
    if (!due || !event)
        return due;

    *event = (neap_event){kind, items(&member->moving), length(&member->moving), NULL};
    member->greeted = true;
    member->releasing = kind != NEAP_EVENT_ASSIGNED;
    for (size_t i = 0; kind == NEAP_EVENT_ASSIGNED && i < event->partition_count; i++) {
        member->cluster->seats[event->partitions[i]].owner = member;
        add(&member->tasks, event->partitions[i]);
    }
    return true;
}

void neap_memory_release(neap_system *system)
{
    memory_member *member = (memory_member *)system;
    assert(member->releasing);
    int32_t *tasks = items(&member->tasks);
    size_t kept = 0, gone = 0;
    for (size_t i = 0; i < length(&member->tasks); i++) {
        if (gone == length(&member->moving) || items(&member->moving)[gone] != tasks[i]) {
            tasks[kept++] = tasks[i];
            continue;
        }
        gone++;
        if (member->cluster->seats[tasks[i]].owner == member)
            member->cluster->seats[tasks[i]].owner = NULL;
    }
    member->tasks.size = kept * sizeof *tasks;
    member->releasing = false;
    member->fenced = member->fenced && kept > 0;
}
