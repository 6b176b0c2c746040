/* A container is made of parts: each is written only by the module whose header declares it. */
#ifndef NEAP_CONTAINER_PARTS_H
#define NEAP_CONTAINER_PARTS_H

#include "assignment.h"
#include "checkpoint.h"
#include "neap/container.h"
#include "scheduler.h"
#include "state_manager.h"
#include "status_publisher.h"

struct neap_container {
    char *processor_id;
    neap_env env;
    neap_task_set set;
    neap_assignment assignment;
    neap_locator locator;
    neap_scheduler scheduler;
    neap_checkpointer checkpointer;
    neap_state_manager state_manager;
    neap_publisher *publisher;
    bool is_asked_to_stop;
};

/* In each step. Stops a container that was asked to, once its tasks have drained. */
void neap_container_advance_drain(neap_container *container);

#endif
