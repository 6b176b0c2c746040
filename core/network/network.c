/* The machine's network: libcurl's multi interface, with all its sockets behind one epoll descriptor. */
#include "neap/network.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <utlist.h>

#include "neap/clock.h"
#include "neap/library.h"
#include "transfer.h"

#define EVENTS_AT_ONCE 256
/* libcurl's own rule, but it counts the requests of the moment, and so closes connections as a burst ends. */
#define CONNECTIONS_PER_REQUEST 4

struct neap_http_call {
    neap_transfer transfer;
    neap_http_done *done;
    void *owner;
    bool has_ended;
    neap_http_call *prev, *next;
};

typedef struct {
    neap_network network;
    const neap_libcurl *curl;
    CURLM *multi;
    int socket_count;       /* That epoll watches. */
    neap_buffer is_watched; /* A byte for each descriptor. */
    int64_t timer_ms;       /* When libcurl wants to run. */
    neap_http_call *running, *ended;
    long running_count, most_running;
    bool may_have_unread; /* See neap_transfer. */
} machine;

static int64_t now_ms(void)
{
    return neap_real_us() / 1000;
}

static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *argument, void *assigned)
{
    (void)easy, (void)assigned;
    machine *self = argument;
    int epoll = self->network.descriptor;
    struct epoll_event event = {(what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
                                {.fd = socket}};
    while (self->is_watched.size <= (size_t)socket)
        neap_buffer_append_byte(&self->is_watched, false);
    self->is_watched.data[socket] = what != CURL_POLL_REMOVE;
    /* If epoll has no room for a socket, its request runs out of time. */
    if (what == CURL_POLL_REMOVE)
        self->socket_count -= epoll_ctl(epoll, EPOLL_CTL_DEL, socket, NULL) == 0;
    else if (epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event) != 0)
        self->socket_count += epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event) == 0;
    return 0;
}

static int set_timer(CURLM *multi, long delay_ms, void *argument)
{
    (void)multi;
    machine *self = argument;
    /* Rounded up, since libcurl does nothing if it is run early. */
    self->timer_ms = delay_ms < 0 ? NEAP_NEVER : now_ms() + delay_ms + (delay_ms > 0);
    return 0;
}

/* The other descriptors are for the stores and for Kafka. */
static long most_connections(void)
{
    return sysconf(_SC_OPEN_MAX) / 2;
}

static bool load(machine *self, neap_error *error)
{
    if (!self->curl && !(self->curl = neap_library_load("curl", error)))
        return false;
    if (self->network.descriptor < 0 && (self->network.descriptor = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return neap_fail(error, "cannot watch sockets: %s", strerror(errno));
    if (!(self->multi = self->curl->multi_init()))
        return neap_fail(error, "libcurl cannot start");
    (void)self->curl->multi_setopt(self->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    (void)self->curl->multi_setopt(self->multi, CURLMOPT_SOCKETDATA, self);
    (void)self->curl->multi_setopt(self->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    (void)self->curl->multi_setopt(self->multi, CURLMOPT_TIMERDATA, self);
    (void)self->curl->multi_setopt(self->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, most_connections());
#if CURL_AT_LEAST_VERSION(8, 20, 0)
    /* The lookups' threads are now the multi handle's, and its clean-up would wait for them. */
    (void)self->curl->multi_setopt(self->multi, CURLMOPT_QUICK_EXIT, 1L);
#endif
    return true;
}

static void count_running(machine *self)
{
    if (++self->running_count <= self->most_running)
        return;
    self->most_running = self->running_count;
    (void)self->curl->multi_setopt(self->multi, CURLMOPT_MAXCONNECTS,
                                   CONNECTIONS_PER_REQUEST * self->most_running);
}

static bool begin(machine *self, neap_http_call *call, const neap_http_request *request)
{
    neap_transfer *transfer = &call->transfer;
    neap_error error;
    if (!self->multi && !load(self, &error))
        neap_transfer_fail(transfer, error.message);
    else if (neap_transfer_prepare(transfer, self->curl, request) &&
             (self->curl->easy_setopt(transfer->easy, CURLOPT_PRIVATE, call) != CURLE_OK ||
              self->curl->multi_add_handle(self->multi, transfer->easy) != CURLM_OK))
        neap_transfer_fail(transfer, "libcurl cannot start the request");
    return !transfer->failure;
}

static neap_http_call **list_of(machine *self, const neap_http_call *call)
{
    return call->has_ended ? &self->ended : &self->running;
}

static neap_http_call *start(neap_network *network, const neap_http_request *request, neap_http_done *done,
                             void *owner)
{
    machine *self = (machine *)network;
    neap_http_call *call = neap_alloc(1, sizeof *call);
    *call = (neap_http_call){
        .transfer = {.may_have_unread = &self->may_have_unread}, .done = done, .owner = owner};
    call->has_ended = !begin(self, call, request);
    if (!call->has_ended)
        count_running(self);
    DL_APPEND(*list_of(self, call), call);
    return call;
}

static void detach(machine *self, neap_http_call *call)
{
    if (!call->has_ended) {
        (void)self->curl->multi_remove_handle(self->multi, call->transfer.easy);
        self->running_count--;
    }
    DL_DELETE(*list_of(self, call), call);
}

static void release(neap_http_call *call)
{
    neap_transfer_free(&call->transfer);
    free(call);
}

static void cancel(neap_network *network, neap_http_call *call)
{
    detach((machine *)network, call);
    release(call);
}

static void run_transfers(machine *self)
{
    const neap_libcurl *curl = self->curl;
    struct epoll_event events[EVENTS_AT_ONCE];
    int left, count = epoll_wait(self->network.descriptor, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        uint32_t ready = events[i].events;
        int mask = (ready & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                   (ready & EPOLLOUT ? CURL_CSELECT_OUT : 0) | (ready & EPOLLERR ? CURL_CSELECT_ERR : 0);
        (void)curl->multi_socket_action(self->multi, events[i].data.fd, mask, &left);
    }
    if (self->may_have_unread) {
        self->may_have_unread = false;
        for (int socket = 0; socket < (int)self->is_watched.size; socket++)
            if (self->is_watched.data[socket])
                (void)curl->multi_socket_action(self->multi, socket, CURL_CSELECT_IN, &left);
    }
    if (self->timer_ms <= now_ms()) {
        self->timer_ms = NEAP_NEVER;
        (void)curl->multi_socket_action(self->multi, CURL_SOCKET_TIMEOUT, 0, &left);
    }
    for (CURLMsg *message; (message = curl->multi_info_read(self->multi, &left));) {
        char *address;
        (void)curl->easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &address);
        neap_http_call *call = (neap_http_call *)address;
        neap_transfer_end(&call->transfer, message->data.result);
        detach(self, call);
        call->has_ended = true;
        DL_APPEND(self->ended, call);
    }
}

static void poll_calls(neap_network *network)
{
    machine *self = (machine *)network;
    if (self->running || self->socket_count > 0 || self->timer_ms != NEAP_NEVER)
        run_transfers(self);
    /* Counted first, since a `done` may start a request that fails at once. */
    size_t count;
    neap_http_call *call;
    DL_COUNT(self->ended, call, count);
    for (; count > 0 && (call = self->ended); count--) {
        DL_DELETE(self->ended, call);
        neap_http_reply reply = neap_transfer_reply(&call->transfer);
        call->done(call->owner, &reply);
        release(call);
    }
}

static int64_t wake_in_ms(neap_network *network)
{
    machine *self = (machine *)network;
    if (self->ended || (self->may_have_unread && self->running))
        return 0;
    return self->timer_ms == NEAP_NEVER ? NEAP_NEVER : neap_time_later(self->timer_ms - now_ms(), 0);
}

static void destroy(neap_network *network)
{
    machine *self = (machine *)network;
    DL_CONCAT(self->running, self->ended);
    for (neap_http_call *call = self->running, *next; call; call = next) {
        next = call->next;
        if (!call->has_ended)
            (void)self->curl->multi_remove_handle(self->multi, call->transfer.easy);
        release(call);
    }
    if (self->multi)
        (void)self->curl->multi_cleanup(self->multi);
    if (network->descriptor >= 0)
        (void)close(network->descriptor);
    neap_buffer_free(&self->is_watched);
    free(self);
}

neap_network *neap_network_open(void)
{
    static const neap_network_methods methods = {start, cancel, poll_calls, wake_in_ms, destroy};
    machine *self = neap_alloc(1, sizeof *self);
    *self = (machine){{&methods, -1}, .timer_ms = NEAP_NEVER};
    return &self->network;
}
