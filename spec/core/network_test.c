/* The machine's network, against a server on loopback that runs between its polls. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <dlfcn.h>
#include <netdb.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "neap/clock.h"
#include "neap/network.h"

#define PATIENCE_MS 20000
#define FINE "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine"

static neap_network *network;
static struct {
    int listener, client, connection_count, request_count, drop_count;
    char url[64], request[1024];
} server;
static struct {
    int count, status;
    bool is_refused;
    char text[256], headers[256];
} replies;
static sem_t lookup_started, lookup_released;

/* In place of the C library's: a name server that says nothing until it is released. */
__attribute__((visibility("default"))) int getaddrinfo(const char *name, const char *service,
                                                       const struct addrinfo *req, struct addrinfo **pai)
{
    (void)name, (void)service, (void)req, (void)pai;
    (void)sem_post(&lookup_started);
    if (sem_timedwait(&lookup_released, &(struct timespec){time(NULL) + PATIENCE_MS / 1000, 0}) != 0)
        abort(); /* The network has waited for it. */
    return EAI_AGAIN;
}

static int set_up(void **state)
{
    (void)state;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    memset(&server, 0, sizeof server);
    server.listener = socket(AF_INET, SOCK_STREAM, 0);
    server.client = -1;
    network = neap_network_open();
    int result = bind(server.listener, (struct sockaddr *)&address, size) || listen(server.listener, 8) ||
                 getsockname(server.listener, (struct sockaddr *)&address, &size) ||
                 setenv("no_proxy", "*", 1);
    (void)snprintf(server.url, sizeof server.url, "http://127.0.0.1:%d/a/../b", ntohs(address.sin_port));
    return result;
}

static int tear_down(void **state)
{
    (void)state;
    network->methods->destroy(network);
    (void)close(server.client);
    return close(server.listener);
}

static void note_reply(void *owner, const neap_http_reply *reply)
{
    (void)owner;
    neap_bytes text = reply->status ? reply->body : neap_bytes_of(reply->failure);
    replies.count++;
    replies.status = reply->status;
    (void)snprintf(replies.text, sizeof replies.text, "%.*s", (int)text.size, text.data);
    replies.is_refused = reply->is_refused;
    char *end = replies.headers;
    *end = 0;
    for (neap_bytes headers = reply->headers, name, value; neap_pairs_next(&headers, &name, &value);)
        end += sprintf(end, "%.*s=%.*s;", (int)name.size, name.data, (int)value.size, value.data);
}

static neap_http_call *start(neap_http_request request)
{
    request.method = request.method ? request.method : "GET";
    request.url = request.url ? request.url : server.url;
    request.timeout_ms = request.timeout_ms ? request.timeout_ms : PATIENCE_MS;
    request.reply_limit = 4;
    replies.count = 0;
    neap_http_call *call = network->methods->start(network, &request, note_reply, NULL);
    assert_int_equal(replies.count, 0);
    return call;
}

/* Sleeps only as the network allows. The server gives `answer`, or with NULL nothing. Returns the status. */
static int finish(const char *answer)
{
    while (replies.count == 0) {
        struct pollfd watched[] = {
            {network->descriptor, POLLIN, 0}, {server.listener, POLLIN, 0}, {server.client, POLLIN, 0}};
        int64_t wait_ms = network->methods->wake_in_ms(network);
        assert_true(wait_ms != NEAP_NEVER);
        (void)poll(watched, NEAP_COUNT(watched), (int)wait_ms);
        if (watched[1].revents) {
            (void)close(server.client);
            server.client = accept(server.listener, NULL, NULL);
            server.connection_count++;
        } else if (watched[2].revents) {
            memset(server.request, 0, sizeof server.request);
            bool has_request = read(server.client, server.request, sizeof server.request - 1) > 0;
            server.request_count += has_request;
            if (has_request && server.drop_count > 0 && server.drop_count--)
                (void)shutdown(server.client, SHUT_RDWR);
            else if (has_request && answer)
                assert_int_equal(write(server.client, answer, strlen(answer)), strlen(answer));
        }
        network->methods->poll(network);
    }
    assert_int_equal(replies.count, 1);
    return replies.status;
}

static void loads_nothing_before_a_request(void **state)
{
    (void)state;
    network->methods->poll(network);
    assert_true(network->descriptor == -1 && network->methods->wake_in_ms(network) == NEAP_NEVER);
    assert_null(dlopen("libneap-curl.so", RTLD_NOW | RTLD_NOLOAD));
}

static void reuses_its_connection_and_follows_no_redirect(void **state)
{
    (void)state;
    neap_buffer headers = {0};
    neap_pairs_append(&headers, neap_bytes_of("X-A"), neap_bytes_of("b c"));
    start((neap_http_request){.method = "POST", .headers = neap_buffer_bytes(&headers), .body = {"text", 3}});
    neap_buffer_free(&headers);
    assert_int_equal(finish(FINE), 200);
    assert_string_equal(replies.text, "fine");
    assert_true(strstr(server.request, "POST /a/../b HTTP/1.1\r\n") &&
                strstr(server.request, "\r\nX-A: b c\r\n"));
    assert_string_equal(strstr(server.request, "\r\n\r\n"), "\r\n\r\ntex");

    start((neap_http_request){0});
    assert_int_equal(finish("HTTP/1.1 302 Found\r\nLocation: /c\r\nContent-Length: 0\r\n\r\n"), 302);
    assert_int_equal(server.connection_count, 1);
}

static void fails_a_request_with_its_cause(void **state)
{
    (void)state;
    start((neap_http_request){0});
    assert_int_equal(finish("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nlarge"), 0);
    assert_string_equal(replies.text, "the reply is longer than 4 bytes");
    assert_true(replies.is_refused);

    start((neap_http_request){.timeout_ms = 20});
    assert_int_equal(finish(NULL), 0);
    assert_non_null(strstr(replies.text, "timed out"));
    assert_false(replies.is_refused);

    start((neap_http_request){.url = "http://127.0.0.1:port/"});
    assert_int_equal(finish(FINE), 0);
    assert_true(replies.is_refused);

    char *url = neap_format("ftp%s", server.url + strlen("http"));
    start((neap_http_request){.url = url});
    free(url);
    assert_int_equal(finish(FINE), 0);
    assert_non_null(strstr(replies.text, "\"ftp\""));
    assert_true(replies.is_refused);

    neap_buffer headers = {0};
    neap_pairs_append(&headers, neap_bytes_of("X-A"), neap_bytes_of("b\r\nX-C: d"));
    start((neap_http_request){.headers = neap_buffer_bytes(&headers)});
    neap_buffer_free(&headers);
    assert_int_equal(finish(FINE), 0);
    assert_string_equal(replies.text, "a header has a control character");
    assert_true(replies.is_refused);
}

static void gives_the_final_headers_in_lower_case(void **state)
{
    (void)state;
    start((neap_http_request){0});
    assert_int_equal(finish("HTTP/1.1 103 Early Hints\r\nLink: early\r\n\r\n"
                            "HTTP/1.1 204 None\r\nX-A:  One \r\nEmpty:\r\nx-a: two\r\n more\r\n\r\n"),
                     204);
    assert_string_equal(replies.headers, "x-a=One;empty=;x-a=two more;");
}

static void blames_no_request_for_a_server_that_does_not_speak_http(void **state)
{
    (void)state;
    start((neap_http_request){0});
    assert_int_equal(finish("SSH-2.0-OpenSSH\r\n"), 0);
    assert_false(replies.is_refused);
}

static void sends_again_on_a_new_connection_unless_told_not_to(void **state)
{
    (void)state;
    const struct {
        neap_http_request request;
        int status, request_count;
    } cases[] = {{{.method = "POST"}, 200, 2},
                 {{.method = "GET", .is_sent_once = true}, 200, 2},
                 {{.method = "POST", .is_sent_once = true}, 0, 1}};
    start((neap_http_request){0});
    assert_int_equal(finish(FINE), 200);
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        server.request_count = 0;
        server.drop_count = 1;
        start(cases[i].request);
        assert_int_equal(finish(FINE), cases[i].status);
        assert_int_equal(server.request_count, cases[i].request_count);
    }
    assert_string_equal(replies.text, "the connection closed before the reply");
    assert_false(replies.is_refused);
}

static neap_http_call *start_lookup(const char *url)
{
    neap_http_call *call = start((neap_http_request){.url = url});
    while (sem_trywait(&lookup_started) != 0) {
        network->methods->poll(network);
        (void)poll(NULL, 0, 1);
    }
    return call;
}

static void never_waits_for_a_name_server(void **state)
{
    (void)state;
    assert_int_equal(sem_init(&lookup_started, 0, 0) || sem_init(&lookup_released, 0, 0), 0);
    network->methods->cancel(network, start_lookup("http://cancelled.invalid/"));
    (void)start_lookup("http://left.invalid/");
    start((neap_http_request){0});
    assert_int_equal(finish(FINE), 200);
    network->methods->destroy(network);
    assert_int_equal(replies.count, 1);
    network = neap_network_open();
    assert_int_equal(sem_post(&lookup_released) || sem_post(&lookup_released), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(loads_nothing_before_a_request, set_up, tear_down),
        cmocka_unit_test_setup_teardown(reuses_its_connection_and_follows_no_redirect, set_up, tear_down),
        cmocka_unit_test_setup_teardown(fails_a_request_with_its_cause, set_up, tear_down),
        cmocka_unit_test_setup_teardown(gives_the_final_headers_in_lower_case, set_up, tear_down),
        cmocka_unit_test_setup_teardown(blames_no_request_for_a_server_that_does_not_speak_http, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(sends_again_on_a_new_connection_unless_told_not_to, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(never_waits_for_a_name_server, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
