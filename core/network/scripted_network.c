#include "neap/scripted_network.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

struct neap_http_call {
    neap_http_request request;
    neap_buffer parts; /* What `request` points into. */
    neap_scripted_reply reply;
    int64_t due_ms; /* NEAP_NEVER until it is answered. */
    neap_http_done *done;
    void *owner;
    neap_http_call *prev, *next;
};

typedef struct {
    neap_network network;
    const neap_clock *clock;
    neap_scripted_server *server;
    void *owner;
    neap_http_call *unanswered, *answered; /* The oldest first, and the soonest first. */
} scripted;

static void copy_request(neap_http_call *call, const neap_http_request *request)
{
    neap_pairs_append(&call->parts, (neap_bytes){request->method, strlen(request->method) + 1},
                      (neap_bytes){request->url, strlen(request->url) + 1});
    neap_pairs_append(&call->parts, request->headers, request->body);
    neap_bytes parts = neap_buffer_bytes(&call->parts), method, url, headers, body;
    neap_pairs_next(&parts, &method, &url);
    neap_pairs_next(&parts, &headers, &body);
    call->request = (neap_http_request){.method = method.data,
                                        .url = url.data,
                                        .headers = headers,
                                        .body = body,
                                        .timeout_ms = request->timeout_ms,
                                        .reply_limit = request->reply_limit};
}

static int by_time(const neap_http_call *a, const neap_http_call *b)
{
    return a->due_ms <= b->due_ms ? -1 : 1;
}

static void schedule(scripted *self, neap_http_call *call)
{
    neap_scripted_reply *reply = &call->reply;
    const neap_http_request *request = &call->request;
    bool is_late = reply->delay_ms > request->timeout_ms;
    if (is_late || (reply->status && reply->body.size > request->reply_limit)) {
        reply->status = 0;
        reply->body.size = 0;
        reply->is_refused = !is_late;
        if (is_late)
            neap_buffer_printf(&reply->body, "timed out");
        else
            neap_buffer_printf(&reply->body, NEAP_REPLY_TOO_LONG, request->reply_limit);
    } else if (reply->status == 0) {
        neap_buffer_printf(&reply->body, "%s", reply->body.size ? "" : "connection refused");
    }
    call->due_ms = self->clock->now_ms + neap_time_earlier(reply->delay_ms, request->timeout_ms);
    DL_INSERT_INORDER(self->answered, call, by_time);
}

static neap_http_call *start(neap_network *network, const neap_http_request *request, neap_http_done *done,
                             void *owner)
{
    scripted *self = (scripted *)network;
    neap_http_call *call = neap_alloc(1, sizeof *call);
    *call = (neap_http_call){.due_ms = NEAP_NEVER, .done = done, .owner = owner};
    copy_request(call, request);
    if (self->server) {
        self->server(self->owner, request, &call->reply);
        schedule(self, call);
    } else {
        DL_APPEND(self->unanswered, call);
    }
    return call;
}

const neap_http_request *neap_scripted_network_unanswered(const neap_network *network)
{
    const neap_http_call *call = ((const scripted *)network)->unanswered;
    return call ? &call->request : NULL;
}

void neap_scripted_network_answer(neap_network *network, neap_scripted_reply reply)
{
    scripted *self = (scripted *)network;
    neap_http_call *call = self->unanswered;
    assert(call);
    DL_DELETE(self->unanswered, call);
    call->reply = reply;
    schedule(self, call);
}

static void release(neap_http_call *call)
{
    neap_buffer_free(&call->parts);
    neap_buffer_free(&call->reply.headers);
    neap_buffer_free(&call->reply.body);
    free(call);
}

static void cancel(neap_network *network, neap_http_call *call)
{
    scripted *self = (scripted *)network;
    neap_http_call **list = call->due_ms == NEAP_NEVER ? &self->unanswered : &self->answered;
    DL_DELETE(*list, call);
    release(call);
}

static void poll_calls(neap_network *network)
{
    scripted *self = (scripted *)network;
    for (neap_http_call *call; (call = self->answered) && call->due_ms <= self->clock->now_ms;) {
        DL_DELETE(self->answered, call);
        const neap_scripted_reply *given = &call->reply;
        neap_http_reply reply = {.status = given->status,
                                 .body = neap_buffer_bytes(&given->body),
                                 .headers = neap_buffer_bytes(&given->headers)};
        if (given->status == 0)
            reply = (neap_http_reply){.failure = given->body.data, .is_refused = given->is_refused};
        call->done(call->owner, &reply);
        release(call);
    }
}

static int64_t wake_in_ms(neap_network *network)
{
    scripted *self = (scripted *)network;
    return self->answered ? neap_time_later(self->answered->due_ms - self->clock->now_ms, 0) : NEAP_NEVER;
}

static void destroy(neap_network *network)
{
    scripted *self = (scripted *)network;
    DL_CONCAT(self->answered, self->unanswered);
    for (neap_http_call *call = self->answered, *next; call; call = next) {
        next = call->next;
        release(call);
    }
    free(self);
}

neap_network *neap_scripted_network_create(const neap_clock *clock, neap_scripted_server *server, void *owner)
{
    static const neap_network_methods methods = {start, cancel, poll_calls, wake_in_ms, destroy};
    scripted *self = neap_alloc(1, sizeof *self);
    *self = (scripted){{&methods, -1}, clock, server, owner, NULL, NULL};
    return &self->network;
}

size_t neap_scripted_network_call_count(const neap_network *network)
{
    size_t unanswered, answered;
    const neap_http_call *call;
    DL_COUNT(((const scripted *)network)->unanswered, call, unanswered);
    DL_COUNT(((const scripted *)network)->answered, call, answered);
    return unanswered + answered;
}
