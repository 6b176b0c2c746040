/* The consumer group of a memory cluster: who owns which task. A task reaches its next owner only after the
 * last has released it, or was expelled. */
#ifndef NEAP_MEMORY_GROUP_H
#define NEAP_MEMORY_GROUP_H

#include "neap/system.h"

/* Zeroed has no members. */
typedef struct {
    struct memory_member *members;
    struct memory_assignment *assignments; /* One for each task. */
    int32_t task_count;
} memory_group;

typedef struct memory_member {
    struct memory_member *next;
    memory_group *group;
    neap_buffer tasks;  /* Of int32_t: those that it has been told it has. */
    neap_buffer moving; /* Of int32_t: those of the last event. */
    enum { MEMBER_JOINING, MEMBER_STABLE, MEMBER_REVOKING } phase;
    bool fenced; /* Expelled, and has not released its tasks yet. */
} memory_member;

/* `task_count` is how many tasks the member knows of. */
void neap_memory_join(memory_member *member, memory_group *group, int32_t task_count);
void neap_memory_leave(memory_member *member);
/* Whether an ASSIGNED, REVOKED or LOST event is due; with `event`, also gives it. */
bool neap_memory_rebalance(memory_member *member, int32_t task_count, neap_event *event);
void neap_memory_release(memory_member *member);
/* As neap_cluster_expel and neap_cluster_assign. */
void neap_memory_expel(memory_member *member);
void neap_memory_assign(memory_member *member, const int32_t *tasks, size_t count);

#endif
