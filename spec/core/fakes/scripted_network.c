#include "scripted_network.h"

#include <stdlib.h>
#include <utlist.h>

struct neap_http_call {
    scripted_reply reply;
    const char *failure;
    int64_t due_ms;
    neap_http_done *done;
    void *owner;
    neap_http_call *prev, *next;
};

typedef struct {
    neap_network network;
    const neap_clock *clock;
    scripted_server *server;
    void *owner;
    neap_http_call *calls; /* The soonest first. */
} scripted;

static int by_time(const neap_http_call *a, const neap_http_call *b)
{
    return a->due_ms <= b->due_ms ? -1 : 1;
}

static neap_http_call *start(neap_network *network, const neap_http_request *request, neap_http_done *done,
                             void *owner)
{
    scripted *self = (scripted *)network;
    neap_http_call *call = neap_alloc(1, sizeof *call);
    *call = (neap_http_call){.done = done, .owner = owner};
    self->server(self->owner, request, &call->reply);
    call->due_ms = self->clock->now_ms + neap_time_earlier(call->reply.delay_ms, request->timeout_ms);
    call->failure = call->reply.delay_ms > request->timeout_ms     ? "timed out"
                    : call->reply.status == 0                      ? "connection refused"
                    : call->reply.body.size > request->reply_limit ? "the reply is too long"
                                                                   : NULL;
    DL_INSERT_INORDER(self->calls, call, by_time);
    return call;
}

static void release(neap_http_call *call)
{
    neap_buffer_free(&call->reply.body);
    free(call);
}

static void cancel(neap_network *network, neap_http_call *call)
{
    DL_DELETE(((scripted *)network)->calls, call);
    release(call);
}

static void poll_calls(neap_network *network)
{
    scripted *self = (scripted *)network;
    for (neap_http_call *call; (call = self->calls) && call->due_ms <= self->clock->now_ms;) {
        DL_DELETE(self->calls, call);
        neap_http_reply reply = {call->reply.status, NULL, neap_buffer_bytes(&call->reply.body)};
        call->done(call->owner, call->failure ? &(neap_http_reply){.failure = call->failure} : &reply);
        release(call);
    }
}

static int64_t wake_in_ms(neap_network *network)
{
    scripted *self = (scripted *)network;
    return self->calls ? neap_time_later(self->calls->due_ms - self->clock->now_ms, 0) : NEAP_NEVER;
}

static void destroy(neap_network *network)
{
    while (((scripted *)network)->calls)
        cancel(network, ((scripted *)network)->calls);
    free(network);
}

neap_network *scripted_network_create(const neap_clock *clock, scripted_server *server, void *owner)
{
    static const neap_network_methods methods = {start, cancel, poll_calls, wake_in_ms, destroy};
    scripted *self = neap_alloc(1, sizeof *self);
    *self = (scripted){{&methods, -1}, clock, server, owner, NULL};
    return &self->network;
}

size_t scripted_network_call_count(const neap_network *network)
{
    size_t count;
    const neap_http_call *call;
    DL_COUNT(((const scripted *)network)->calls, call, count);
    return count;
}
