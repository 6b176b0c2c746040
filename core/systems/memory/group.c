#include "group.h"

#include <assert.h>
#include <utlist.h>

typedef struct memory_assignment {
    memory_member *owner;  /* Until it releases the task, or is expelled. */
    memory_member *target; /* Who should have it. */
} assignment;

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

static void add_tasks(memory_group *group, int32_t count)
{
    if (count > group->task_count)
        group->assignments = neap_realloc(group->assignments, (size_t)count * sizeof(assignment));
    while (group->task_count < count)
        group->assignments[group->task_count++] = (assignment){.target = group->members};
}

void neap_memory_join(memory_member *member, memory_group *group, int32_t task_count)
{
    *member = (memory_member){.group = group, .phase = MEMBER_JOINING};
    if (!group->members)
        group->task_count = 0;
    LL_APPEND(group->members, member);
    add_tasks(group, task_count);
}

void neap_memory_assign(memory_member *member, const int32_t *tasks, size_t count)
{
    memory_group *group = member->group;
    for (int32_t i = 0; i < group->task_count; i++)
        if (group->assignments[i].target == member)
            group->assignments[i].target = NULL;
    for (size_t i = 0; i < count; i++) {
        add_tasks(group, tasks[i] + 1);
        group->assignments[tasks[i]].target = member;
    }
}

void neap_memory_expel(memory_member *member)
{
    neap_memory_assign(member, NULL, 0);
    for (int32_t i = 0; i < member->group->task_count; i++)
        if (member->group->assignments[i].owner == member)
            member->group->assignments[i].owner = NULL;
    member->fenced = length(&member->tasks) > 0;
}

void neap_memory_leave(memory_member *member)
{
    neap_memory_expel(member);
    LL_DELETE(member->group->members, member);
    neap_buffer_free(&member->tasks);
    neap_buffer_free(&member->moving);
}

/* Fills `moving` with what must go, else with what may come. */
static neap_event_kind plan_move(memory_member *member, int32_t task_count)
{
    const assignment *assignments = member->group->assignments;
    member->moving.size = 0;
    for (size_t i = 0; i < length(&member->tasks); i++) {
        int32_t task = items(&member->tasks)[i];
        if (member->fenced || assignments[task].target != member)
            add(&member->moving, task);
    }
    if (member->moving.size > 0)
        return member->fenced ? NEAP_EVENT_LOST : NEAP_EVENT_REVOKED;

    for (int32_t task = 0; task < task_count; task++)
        if (assignments[task].target == member && !assignments[task].owner)
            add(&member->moving, task);
    return NEAP_EVENT_ASSIGNED;
}

bool neap_memory_rebalance(memory_member *member, int32_t task_count, neap_event *event)
{
    if (member->phase == MEMBER_REVOKING)
        return false;
    add_tasks(member->group, task_count);
    neap_event_kind kind = plan_move(member, task_count);
    bool due = member->moving.size > 0 || member->phase == MEMBER_JOINING;
    if (!due || !event)
        return due;

    *event = (neap_event){kind, items(&member->moving), length(&member->moving), NULL};
    member->phase = kind == NEAP_EVENT_ASSIGNED ? MEMBER_STABLE : MEMBER_REVOKING;
    for (size_t i = 0; kind == NEAP_EVENT_ASSIGNED && i < event->partition_count; i++) {
        member->group->assignments[event->partitions[i]].owner = member;
        add(&member->tasks, event->partitions[i]);
    }
    return true;
}

void neap_memory_release(memory_member *member)
{
    assert(member->phase == MEMBER_REVOKING);
    int32_t *tasks = items(&member->tasks);
    size_t kept = 0, gone = 0;
    for (size_t i = 0; i < length(&member->tasks); i++) {
        if (gone == length(&member->moving) || items(&member->moving)[gone] != tasks[i]) {
            tasks[kept++] = tasks[i];
            continue;
        }
        gone++;
        if (member->group->assignments[tasks[i]].owner == member)
            member->group->assignments[tasks[i]].owner = NULL;
    }
    member->tasks.size = kept * sizeof *tasks;
    member->phase = MEMBER_STABLE;
    member->fenced = member->fenced && kept > 0;
}
