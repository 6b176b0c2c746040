#include "dispatch.h"

__attribute__((noinline)) bool neap_dispatch_judge_failure(neap_call *call)
{
    bool is_message = call->args.kind == NEAP_CALL_PROCESS;
    if (call->outcome == NEAP_WAITS) {
        if (is_message)
            neap_lookahead_adopt(call);
        return false;
    }
    if (is_message && !call->args.admit)
        neap_watermarks_put_back(call->args.task, call->cause);
    if (neap_lookahead_make_room(call))
        return false;
    neap_replies_clear(&call->replies);
    return neap_policy_apply(call);
}

/* A call for a timer uses it up, unless the call is undone. */
void neap_dispatch(neap_call *call)
{
    neap_task *task = call->args.task;
    if (call->args.kind == NEAP_CALL_PUT) {
        neap_batch_offer(call);
        return;
    }
    neap_error error; /* The state keeps it as its fault. */
    if (call->args.key.data && call->run.state == NEAP_RUN_NONE &&
        !neap_timers_cancel(task->code.timers, &call->effects.timers, call->args.key, &error)) {
        neap_effects_undo(&call->effects, task);
        neap_env_interrupt(task->env);
        return;
    }
    neap_call_run(call);
    neap_dispatch_judge(call, call->conclude);
}
