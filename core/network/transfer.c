#include "transfer.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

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

static void set_tls(options *to, const neap_tls *tls)
{
    if (tls->ca_location || tls->ca_pem) {
        struct stat status;
        bool is_folder = tls->ca_location && stat(tls->ca_location, &status) == 0 && S_ISDIR(status.st_mode);
        /* Both are set, since libcurl has a default for each. */
        SET(to, CURLOPT_CAINFO, is_folder ? NULL : tls->ca_location);
        SET(to, CURLOPT_CAPATH, is_folder ? tls->ca_location : NULL);
        set_blob(to, CURLOPT_CAINFO_BLOB, tls->ca_pem);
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

static size_t receive(char *data, size_t size, size_t count, void *argument)
{
    neap_transfer *transfer = argument;
    if (size * count > transfer->reply_limit - transfer->body.size) {
        transfer->failure = neap_format(NEAP_REPLY_TOO_LONG, transfer->reply_limit);
        return CURL_WRITEFUNC_ERROR;
    }
    neap_buffer_append(&transfer->body, data, size * count);
    return size * count;
}

static bool is_one_line(neap_bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.data[i]))
            return false;
    return true;
}

static void add_line(neap_transfer *transfer, const neap_libcurl *curl, const char *line)
{
    transfer->headers = curl->slist_append(transfer->headers, line);
    if (!transfer->headers)
        neap_exit_out_of_memory();
}

static bool add_headers(neap_transfer *transfer, const neap_libcurl *curl, neap_bytes headers)
{
    add_line(transfer, curl, "Expect:"); /* Or a large body waits for the server's leave. */
    for (neap_bytes name, value; neap_pairs_next(&headers, &name, &value);) {
        if (!is_one_line(name) || !is_one_line(value)) {
            neap_transfer_fail(transfer, "a header has a control character");
            return false;
        }
        /* A semicolon is how libcurl is given an empty value. */
        char *line = neap_format("%.*s%s%.*s", (int)name.size, name.data, value.size ? ": " : ";",
                                 (int)value.size, value.size ? value.data : "");
        add_line(transfer, curl, line);
        free(line);
    }
    return true;
}

bool neap_transfer_prepare(neap_transfer *transfer, const neap_libcurl *curl,
                           const neap_http_request *request)
{
    transfer->reply_limit = request->reply_limit;
    transfer->easy = curl->easy_init();
    if (!transfer->easy)
        neap_exit_out_of_memory();
    if (!add_headers(transfer, curl, request->headers))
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
    SET(to, CURLOPT_WRITEFUNCTION, receive);
    SET(to, CURLOPT_WRITEDATA, transfer);
    if (request->body.data) {
        SET(to, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        SET(to, CURLOPT_COPYPOSTFIELDS, request->body.data);
    }
    set_tls(to, &request->tls);
    neap_transfer_end(transfer, curl, to->result);
    return to->result == CURLE_OK;
}

void neap_transfer_fail(neap_transfer *transfer, const char *failure)
{
    if (!transfer->failure)
        transfer->failure = neap_strdup(failure);
}

void neap_transfer_end(neap_transfer *transfer, const neap_libcurl *curl, CURLcode result)
{
    if (result != CURLE_OK)
        neap_transfer_fail(transfer, *transfer->detail ? transfer->detail : curl->easy_strerror(result));
}

neap_http_reply neap_transfer_reply(const neap_transfer *transfer, const neap_libcurl *curl)
{
    long status = 0;
    if (!transfer->failure)
        (void)curl->easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status == 0)
        return (neap_http_reply){.failure =
                                     transfer->failure ? transfer->failure : "the reply has no status"};
    return (neap_http_reply){.status = (int)status, .body = neap_buffer_bytes(&transfer->body)};
}

void neap_transfer_free(neap_transfer *transfer, const neap_libcurl *curl)
{
    if (transfer->easy) {
        curl->easy_cleanup(transfer->easy);
        curl->slist_free_all(transfer->headers);
    }
    neap_buffer_free(&transfer->body);
    free(transfer->failure);
}
