#include "transfer.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* Past 64 KiB, HTTP/2 fails as it does for a lost connection, and the request would be retried for ever. */
#define LONGEST_HEAD 60000
/* To list them takes libcurl quadratic time. */
#define MOST_REPLY_HEADERS 1000
#define AUTHORITIES_KEPT_S 60L

/* Keeps the first refusal among many options. */
typedef struct {
    const neap_libcurl *curl;
    CURL *easy;
    CURLcode result;
} options;

#define SET(to, option, value)                                                                               \
    ((to)->result = (to)->result ? (to)->result : (to)->curl->easy_setopt((to)->easy, option, value))

static void set_text(options *to, CURLoption option, const char *text)
{
    if (text)
        SET(to, option, text);
}

static void set_blob(options *to, CURLoption option, const char *text)
{
    if (text)
        SET(to, option, (&(struct curl_blob){(void *)text, strlen(text), CURL_BLOB_COPY}));
}

/* libcurl keeps the machine's authorities between connections only if they are in a file alone. Debian's
 * names a folder of the same too, and would parse the whole file for each handshake. */
static void use_bundle_alone(options *to)
{
    char *bundle = NULL;
    if (to->curl->easy_getinfo(to->easy, CURLINFO_CAINFO, &bundle) == CURLE_OK && bundle &&
        access(bundle, R_OK) == 0)
        SET(to, CURLOPT_CAPATH, NULL);
}

static void set_tls(options *to, const neap_tls *tls)
{
    SET(to, CURLOPT_CA_CACHE_TIMEOUT, AUTHORITIES_KEPT_S);
    SET(to, CURLOPT_PIPEWAIT, 1L); /* A burst waits to learn whether one connection can carry it all. */
    if (tls->ca_location || tls->ca_pem) {
        struct stat status;
        bool is_folder = tls->ca_location && stat(tls->ca_location, &status) == 0 && S_ISDIR(status.st_mode);
        /* Both are set, since libcurl has a default for each. */
        SET(to, CURLOPT_CAINFO, is_folder ? NULL : tls->ca_location);
        SET(to, CURLOPT_CAPATH, is_folder ? tls->ca_location : NULL);
        set_blob(to, CURLOPT_CAINFO_BLOB, tls->ca_pem);
    } else if (getenv("SSL_CERT_FILE") || getenv("SSL_CERT_DIR")) { /* As for other users of OpenSSL. */
        set_text(to, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
        SET(to, CURLOPT_CAPATH, getenv("SSL_CERT_DIR"));
    } else {
        use_bundle_alone(to);
    }
    set_text(to, CURLOPT_SSLCERT, tls->certificate_location);
    set_blob(to, CURLOPT_SSLCERT_BLOB, tls->certificate_pem);
    set_text(to, CURLOPT_SSLCERTTYPE, tls->is_pkcs12 ? "P12" : NULL);
    set_text(to, CURLOPT_SSLKEY, tls->key_location);
    set_blob(to, CURLOPT_SSLKEY_BLOB, tls->key_pem);
    /* With no password at all, OpenSSL would ask for one at the terminal. */
    if (tls->certificate_location || tls->certificate_pem)
        SET(to, CURLOPT_KEYPASSWD, tls->key_password ? tls->key_password : "");
    if (tls->allows_any_host)
        SET(to, CURLOPT_SSL_VERIFYHOST, 0L);
}

/* Takes over `failure`. */
static bool refuse(neap_transfer *transfer, char *failure)
{
    free(transfer->failure);
    transfer->failure = failure;
    transfer->is_refused = true;
    return false;
}

static int before_sending(void *argument, char *ip, char *own_ip, int port, int own_port)
{
    (void)ip, (void)own_ip, (void)port, (void)own_port;
    neap_transfer *transfer = argument;
    if (transfer->was_sent && transfer->is_sent_once)
        neap_transfer_fail(transfer, "the connection closed before the reply");
    transfer->was_sent = true;
    return transfer->failure ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static bool may_have_filled_buffer(const neap_transfer *transfer)
{
    long version = 0;
    if (!CURL_AT_LEAST_VERSION(8, 1, 0) && transfer->body.size >= CURL_MAX_WRITE_SIZE / 2)
        (void)transfer->curl->easy_getinfo(transfer->easy, CURLINFO_HTTP_VERSION, &version);
    return version == CURL_HTTP_VERSION_2_0;
}

static size_t receive(char *data, size_t size, size_t count, void *argument)
{
    neap_transfer *transfer = argument;
    if (size * count > transfer->reply_limit - transfer->body.size) {
        refuse(transfer, neap_format(NEAP_REPLY_TOO_LONG, transfer->reply_limit));
        return CURL_WRITEFUNC_ERROR;
    }
    neap_buffer_append(&transfer->body, data, size * count);
    *transfer->may_have_unread |= may_have_filled_buffer(transfer);
    return size * count;
}

static bool is_one_line(neap_bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return false;
    return true;
}

static void add_line(neap_transfer *transfer, const char *line)
{
    transfer->headers = transfer->curl->slist_append(transfer->headers, line);
    if (!transfer->headers)
        neap_exit_out_of_memory();
}

static bool add_headers(neap_transfer *transfer, const neap_http_request *request)
{
    neap_bytes headers = request->headers;
    if (strlen(request->url) + headers.size > LONGEST_HEAD)
        return refuse(transfer,
                      neap_format("the URL and the headers are longer than %d bytes", LONGEST_HEAD));
    add_line(transfer, "Content-Type:"); /* Or a body with no type would be called a form. */
    add_line(transfer, "Expect:");       /* Or a large body waits for the server's leave. */
    for (neap_bytes name, value; neap_pairs_next(&headers, &name, &value);) {
        if (!is_one_line(name) || !is_one_line(value))
            return refuse(transfer, neap_strdup("a header has a control character"));
        /* A semicolon is how libcurl is given an empty value. */
        char *line = neap_format("%.*s%s%.*s", (int)name.size, name.data, value.size ? ": " : ";",
                                 (int)value.size, value.size ? value.data : "");
        add_line(transfer, line);
        free(line);
    }
    return true;
}

static bool has_method(const neap_http_request *request, const char *method)
{
    return strcmp(request->method, method) == 0;
}

static void set_content(options *to, const neap_http_request *request)
{
    bool expects_body =
        has_method(request, "POST") || has_method(request, "PUT") || has_method(request, "PATCH");
    if (has_method(request, "HEAD")) {
        SET(to, CURLOPT_NOBODY, 1L);
    } else if (request->body.data || expects_body) { /* Servers answer 411 if those have no length. */
        SET(to, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        SET(to, CURLOPT_COPYPOSTFIELDS, request->body.data ? request->body.data : "");
    }
}

bool neap_transfer_prepare(neap_transfer *transfer, const neap_libcurl *curl,
                           const neap_http_request *request)
{
    transfer->curl = curl;
    transfer->reply_limit = request->reply_limit;
    transfer->is_sent_once =
        request->is_sent_once && (has_method(request, "POST") || has_method(request, "PATCH"));
    transfer->easy = transfer->curl->easy_init();
    if (!transfer->easy)
        neap_exit_out_of_memory();
    if (!add_headers(transfer, request))
        return false;

    options *to = &(options){curl, transfer->easy, CURLE_OK};
    SET(to, CURLOPT_ERRORBUFFER, transfer->detail);
    SET(to, CURLOPT_NOSIGNAL, 1L);
    SET(to, CURLOPT_QUICK_EXIT, 1L); /* Or giving up on a name would wait for its lookup's thread. */
    SET(to, CURLOPT_PROTOCOLS_STR, "http,https");
    SET(to, CURLOPT_URL, request->url);
    SET(to, CURLOPT_PATH_AS_IS, 1L);
    SET(to, CURLOPT_CUSTOMREQUEST, request->method);
    SET(to, CURLOPT_HTTPHEADER, transfer->headers);
    SET(to, CURLOPT_USERAGENT, "neap/" NEAP_VERSION);
    SET(to, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    SET(to, CURLOPT_TCP_KEEPALIVE, 1L);
    SET(to, CURLOPT_PREREQFUNCTION, before_sending);
    SET(to, CURLOPT_PREREQDATA, transfer);
    SET(to, CURLOPT_WRITEFUNCTION, receive);
    SET(to, CURLOPT_WRITEDATA, transfer);
    SET(to, CURLOPT_ACCEPT_ENCODING, ""); /* All that libcurl can decompress. */
    set_content(to, request);
    if (strncasecmp(request->url, "http:", strlen("http:")) != 0)
        set_tls(to, &request->tls);
    return to->result == CURLE_OK || refuse(transfer, neap_strdup(transfer->curl->easy_strerror(to->result)));
}

void neap_transfer_fail(neap_transfer *transfer, const char *failure)
{
    if (!transfer->failure)
        transfer->failure = neap_strdup(failure);
}

static bool is_final(const neap_transfer *transfer, CURLcode result)
{
    switch (result) {
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL: /* After sending, it means that the server does not speak HTTP. */
        return !transfer->was_sent;
    case CURLE_BAD_CONTENT_ENCODING:
    case CURLE_OUT_OF_MEMORY: /* How libcurl before 8.6 tells of a header that is too long. */
#if CURL_AT_LEAST_VERSION(8, 6, 0)
    case CURLE_TOO_LARGE:
#endif
        return true;
    default:
        return false;
    }
}

static void keep_reply_headers(neap_transfer *transfer)
{
    int count = 0;
    for (struct curl_header *header = NULL;
         (header = transfer->curl->easy_nextheader(transfer->easy, CURLH_HEADER, -1, header));) {
        if (++count > MOST_REPLY_HEADERS) {
            refuse(transfer, neap_format("the reply has more than %d headers", MOST_REPLY_HEADERS));
            return;
        }
        char *name = neap_strdup(header->name);
        for (char *at = name; *at; at++)
            *at = *at >= 'A' && *at <= 'Z' ? (char)(*at | 0x20) : *at;
        /* libcurl 7.88 leaves the line's end in an empty value. */
        neap_bytes value = {header->value, strcspn(header->value, "\r\n")};
        neap_pairs_append(&transfer->reply_headers, neap_bytes_of(name), value);
        free(name);
    }
}

void neap_transfer_end(neap_transfer *transfer, CURLcode result)
{
    if (result == CURLE_OK) {
        keep_reply_headers(transfer);
        return;
    }
    transfer->is_refused |= is_final(transfer, result);
    /* Not final, since such a file may be missing for a moment while it is replaced. */
    bool is_of_file = result == CURLE_SSL_CACERT_BADFILE || result == CURLE_SSL_CERTPROBLEM;
    char *failure =
        neap_format("%s%s", is_of_file ? "a TLS file on this machine is missing or unusable: " : "",
                    *transfer->detail ? transfer->detail : transfer->curl->easy_strerror(result));
    neap_transfer_fail(transfer, failure);
    free(failure);
}

neap_http_reply neap_transfer_reply(const neap_transfer *transfer)
{
    long status = 0;
    if (!transfer->failure)
        (void)transfer->curl->easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status == 0)
        return (neap_http_reply){.failure = transfer->failure ? transfer->failure : "the reply has no status",
                                 .is_refused = transfer->is_refused};
    return (neap_http_reply){.status = (int)status,
                             .body = neap_buffer_bytes(&transfer->body),
                             .headers = neap_buffer_bytes(&transfer->reply_headers)};
}

void neap_transfer_free(neap_transfer *transfer)
{
    if (transfer->easy) {
        transfer->curl->easy_cleanup(transfer->easy);
        transfer->curl->slist_free_all(transfer->headers);
    }
    neap_buffer_free(&transfer->body);
    neap_buffer_free(&transfer->reply_headers);
    free(transfer->failure);
}
