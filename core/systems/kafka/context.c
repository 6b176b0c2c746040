#include "context.h"

#include <stdio.h>
#include <stdlib.h>

void kafka_context_init(kafka_context *context, const neap_job *job, const neap_kafka_options *options)
{
    const neap_state_folder *folder = job->processor_id ? NULL : options->folder;
    const char *identity = folder ? folder->id : options->processor_id;
    *context = (kafka_context){.job = job,
                               .brokers = neap_strdup(options->brokers),
                               .group = neap_strdup(job->group),
                               .transactional_id = neap_format("%s-%s", job->group, identity),
                               .interrupted = options->interrupted,
                               .oauth = kafka_oauth_create(job)};
    if (folder && folder->previous_id[0])
        context->previous_id = neap_format("%s-%s", job->group, folder->previous_id);
    kafka_events_init(&context->events);
}

void kafka_context_free(kafka_context *context)
{
    kafka_events_free(&context->events);
    kafka_oauth_destroy(context->oauth);
    free(context->brokers);
    free(context->group);
    free(context->transactional_id);
    free(context->previous_id);
}

void kafka_context_start(kafka_context *context)
{
    context->started = true;
}

void kafka_context_fail(kafka_context *context, const char *format, ...)
{
    kafka_lock(&context->lock);
    bool first = !context->failed;
    if (first) {
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(context->failure.message, sizeof context->failure.message, format, arguments);
        va_end(arguments);
        context->failed = true;
    }
    kafka_unlock(&context->lock);
    if (first)
        kafka_events_post(&context->events,
                          (neap_event){.kind = NEAP_EVENT_FAILED, .message = context->failure.message});
}

void kafka_context_stop(kafka_context *context)
{
    kafka_lock(&context->lock);
    context->stopping = true;
    kafka_unlock_changed(&context->lock);
}

bool kafka_context_sleep(kafka_context *context, int64_t duration_ms)
{
    kafka_lock(&context->lock);
    if (!context->stopping)
        kafka_wait(&context->lock, duration_ms);
    kafka_unlock(&context->lock);
    return !context->stopping;
}
