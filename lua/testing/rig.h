/* A job under test: the real container, over a memory cluster and a manual clock. One thread drives it.
 *
 * A container that has stopped or crashed is kept, and never stepped again, until the next launch. So a spec
 * can still read its metrics and look into its Lua state. Nothing here touches the spec's own Lua state. */
#ifndef NEAP_TESTING_RIG_H
#define NEAP_TESTING_RIG_H

#include "host.h"
#include "neap/container.h"
#include "neap/store.h"
#include "neap/systems.h"

/* Zeroed, with a cluster and a manual clock, is ready to launch. */
typedef struct {
    neap_cluster *cluster;
    neap_clock clock;
    neap_overrides *overrides;
    neap_container *container;
    neap_system *system;       /* The container's. */
    neap_container *inspector; /* Holds the checkpointed stores while the job is not running. */
    bool crashed, failure_told;
    neap_buffer log; /* Pairs of level and message. */
} neap_rig;

typedef struct {
    const char *path;
    const neap_stand_in *stand_ins;
    size_t stand_in_count;
} neap_rig_code;

/* Runs no stop step, and leaves the rig zeroed. */
void neap_rig_close(neap_rig *rig);

/* Sends the process's log to the rig, until it is called with NULL. Only scripts' own lines are shown. */
void neap_rig_listen(neap_rig *rig);

/* Replaces the container with a new one, which has not been stepped. On failure the old one stays. */
bool neap_rig_launch(neap_rig *rig, const neap_rig_code *code, neap_bytes config_json, bool stop_at_head,
                     neap_error *error);
bool neap_rig_reload(neap_rig *rig, const neap_rig_code *code, neap_error *error);
bool neap_rig_is_running(const neap_rig *rig);

/* Runs until idle, and again at each deadline as the clock moves on by `advance_ms`. False, once, when the
 * job has failed; also when it never goes idle, which crashes it. */
bool neap_rig_run(neap_rig *rig, int64_t advance_ms, neap_error *error);

/* A running task's store, or else what a restart would find in it. Valid until the rig next changes. */
neap_store *neap_rig_store(neap_rig *rig, int store, int32_t partition, neap_error *error);

#endif
