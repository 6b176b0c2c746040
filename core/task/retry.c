#include "retry.h"

#include <inttypes.h>

#include "call_text.h"
#include "task.h"

#define PROMPT_RETRIES 1000
#define PROMPT_RESTARTS 3
#define RESTART_BACKOFF_MS 200
#define LONGEST_RESTART_BACKOFF_MS 5000

static void report(const neap_call *call, const char *verb, const neap_service *service, int64_t delay_ms)
{
    neap_env *env = call->set->env;
    neap_env_count(env, "neap_retries_total", NULL, NULL);
    neap_buffer text = service ? neap_call_describe_place(call, verb) : neap_call_describe(call, verb);
    if (service)
        neap_buffer_printf(&text, ": %s: %s", neap_service_host(service), neap_service_last_failure(service));
    neap_log_limited(&call->set->retries.log, env->now_ms, NEAP_LOG_WARN,
                     "%s; trying again in %" PRId64 " ms", text.data, delay_ms);
    neap_buffer_free(&text);
}

int64_t neap_retry_report(const neap_call *call)
{
    int64_t delay_ms = neap_time_later(call->raised.retry_ms, 1);
    report(call, "asked for a retry", NULL, delay_ms);
    return neap_time_after(neap_clock_monotonic_ms(call->set->env->clock), delay_ms);
}

void neap_retry_report_failure(const neap_call *call, int64_t delay_ms)
{
    report(call, "got no answer", call->replies.retry.service, delay_ms);
}

void neap_retry_schedule(const neap_call *call)
{
    neap_env *env = call->set->env;
    neap_task *task = call->args.task;
    neap_backoff *backoff = task ? &task->backoff : &call->set->retries.backoff;
    neap_wake_at_once(env);
    backoff->blocks_checkpoint |=
        call->args.kind == NEAP_CALL_FLUSH || call->args.kind == NEAP_CALL_PRE_COMMIT;
    /* A retry with no delay comes at once, but a run of them must not spin. */
    if (call->raised.retry_ms <= 0 && task && backoff->prompt_retries < PROMPT_RETRIES) {
        backoff->prompt_retries++;
        backoff->retried = call->args.kind;
        return;
    }
    backoff->until_ms = neap_retry_report(call);
}

bool neap_backoff_is_over(neap_backoff *backoff, neap_env *env)
{
    if (backoff->until_ms && !neap_is_due(env, backoff->until_ms))
        return false;
    backoff->until_ms = 0;
    return true;
}

bool neap_backoff_blocks_checkpoint(neap_backoff *backoff, neap_env *env)
{
    return backoff->blocks_checkpoint = backoff->blocks_checkpoint && !neap_backoff_is_over(backoff, env);
}

void neap_backoff_delay_restart(neap_backoff *backoff, const neap_env *env, int restarts)
{
    int64_t delay_ms = (int64_t)(restarts - PROMPT_RESTARTS) * RESTART_BACKOFF_MS;
    if (delay_ms > 0)
        backoff->until_ms = env->now_ms + neap_time_earlier(delay_ms, LONGEST_RESTART_BACKOFF_MS);
}

void neap_backoff_reset(neap_backoff *backoff)
{
    *backoff = (neap_backoff){0};
}
