#include "error_policy.h"

#include <stdlib.h>

#include "call_text.h"
#include "dead_letter.h"
#include "task.h"

void neap_policy_begin_probation(neap_task_set *set)
{
    set->errors.reloaded = true;
    set->errors.probation_until_ms =
        neap_time_after(neap_clock_monotonic_ms(set->env->clock), set->env->job->probation_ms);
}

static bool is_on_probation(const neap_task_set *set)
{
    return set->errors.reloaded && !set->env->stopping &&
           neap_clock_monotonic_ms(set->env->clock) < set->errors.probation_until_ms;
}

bool neap_policy_holds(const neap_task_set *set)
{
    neap_policy policy = set->env->job->on_error;
    return policy == NEAP_POLICY_HOLD || (policy == NEAP_POLICY_FAIL && is_on_probation(set));
}

bool neap_policy_moves_on(const neap_job *job)
{
    return job->on_error == NEAP_POLICY_SKIP || job->on_error == NEAP_POLICY_DEAD_LETTER;
}

static neap_buffer count_and_describe(const neap_call *call)
{
    neap_env_count(call->set->env, "neap_errors_total", "stage", neap_call_label(call));
    return neap_call_describe_failure(call);
}

void neap_hold_lift(neap_hold *hold)
{
    free(hold->error);
    hold->error = NULL;
}

void neap_policy_hold(const neap_call *call, neap_task *task)
{
    neap_buffer text = count_and_describe(call);
    neap_call_show_message(call, &text);
    neap_log(NEAP_LOG_ERROR,
             "%s\n%s is held here. Fix the script and reload (save it under --watch, or send SIGHUP), "
             "and it will go on from this point.%s",
             text.data, task ? task->name : "The job",
             call->args.record_count ? " If the record is at fault, set task.on.error to skip or dead_letter."
                                     : "");
    neap_hold *held = task ? &task->hold : &call->set->errors.hold;
    free(held->error);
    held->error = text.data;
    neap_wake_at_once(call->set->env);
}

void neap_policy_halt(const neap_call *call)
{
    if (is_on_probation(call->set)) {
        neap_policy_hold(call, call->args.task);
        return;
    }
    neap_buffer text = count_and_describe(call);
    neap_env_fail(call->set->env, "%s", text.data);
    neap_buffer_free(&text);
}

void neap_policy_note_stop_error(const neap_call *call, bool tolerated)
{
    const neap_task *task = call->args.task;
    /* A task that stays would otherwise start again, only to meet the same error. */
    bool stays = task && !task->leaving && !task->hold.error;
    if (!tolerated && (stays || !is_on_probation(call->set))) {
        neap_policy_halt(call);
        return;
    }
    neap_buffer text = count_and_describe(call);
    neap_log_text(NEAP_LOG_WARN, neap_buffer_bytes(&text));
    neap_buffer_free(&text);
}

void neap_policy_report(const neap_call *call)
{
    neap_env *env = call->set->env;
    bool lettered = env->job->on_error == NEAP_POLICY_DEAD_LETTER;
    neap_env_count(env, "neap_errors_total", "stage", neap_call_label(call));
    neap_env_count(env, lettered ? "neap_dead_letters_total" : "neap_skipped_total", NULL, NULL);
    neap_buffer text = neap_call_describe(call, "failed");
    neap_log_limited(&call->set->errors.log, env->now_ms, NEAP_LOG_WARN, "%s; %s", text.data,
                     lettered ? "sent as a dead letter" : "skipped");
    neap_buffer_free(&text);
}

/* The undo brought the call's timer back, if it had one. */
static bool skip(neap_call *call)
{
    neap_task *task = call->args.task;
    neap_effects *effects = &call->effects;
    neap_error error;
    if (!neap_dead_letter_stage_for(&effects->sends, call) ||
        (call->args.key.data &&
         !neap_timers_cancel(task->code.timers, &effects->timers, call->args.key, &error))) {
        neap_effects_undo(effects, task);
        return false;
    }
    neap_effects_accept(effects, task, true);
    neap_policy_report(call);
    return true;
}

/* Other tasks may wait for what on_input_end sends, so skipping it would hang the job. Skipping a
 * continuation, which the undo has brought back, would lose all the work that is left. */
static bool can_be_skipped(const neap_call *call)
{
    return call->args.kind != NEAP_CALL_INPUT_END &&
           !(call->args.kind == NEAP_CALL_CALLBACK &&
             neap_timers_has_continuation(call->args.task->code.timers));
}

__attribute__((noinline)) bool neap_policy_apply(neap_call *call)
{
    neap_task *task = call->args.task;
    const neap_job *job = task->env->job;
    neap_env_interrupt(task->env);
    if (neap_task_has_fault(task))
        return false; /* No fault of the message: the task restarts, or the job fails. */
    if (call->outcome == NEAP_RETRY)
        neap_retry_schedule(call);
    else if (job->on_error == NEAP_POLICY_HOLD)
        neap_policy_hold(call, call->args.task);
    else if (!neap_policy_moves_on(job) || !can_be_skipped(call))
        neap_policy_halt(call);
    else
        return skip(call);
    return false;
}
