#include "token.h"

#include <stdlib.h>

#include "response.h"
#include "url.h"

#define USUAL_LIFETIME_S 300 /* If the issuer does not say. */

neap_http_call *neap_token_request(neap_network *network, const neap_registry_settings *settings,
                                   neap_http_done *done, void *owner)
{
    neap_buffer headers = {0}, form = {0};
    neap_pairs_append(&headers, neap_bytes_of("Authorization"),
                      neap_bytes_of(settings->issuer.authorization));
    neap_pairs_append(&headers, neap_bytes_of("Accept"), neap_bytes_of("application/json"));
    neap_pairs_append(&headers, neap_bytes_of("Content-Type"),
                      neap_bytes_of("application/x-www-form-urlencoded"));
    neap_buffer_printf(&form, "grant_type=client_credentials%s", settings->scope ? "&scope=" : "");
    if (settings->scope)
        neap_url_append_escaped(&form, settings->scope);
    neap_http_request request = {.method = "POST",
                                 .url = settings->issuer.url,
                                 .headers = neap_buffer_bytes(&headers),
                                 .body = neap_buffer_bytes(&form),
                                 .timeout_ms = settings->timeout_ms,
                                 .reply_limit = NEAP_MIB,
                                 .tls = {.ca_location = settings->issuer_ca_location}};
    neap_http_call *call = network->methods->start(network, &request, done, owner);
    neap_buffer_free(&headers);
    neap_buffer_free(&form);
    return call;
}

bool neap_token_read(neap_token *token, const neap_http_reply *reply, int64_t now_ms, neap_buffer *why)
{
    neap_token_drop(token);
    if (reply->status == 0) {
        neap_response_quote(why, reply->failure);
        return false;
    }
    json_t *json = json_loadb(reply->body.data, reply->body.size, 0, NULL);
    const char *text = neap_text_member(json, "access_token"), *error = neap_text_member(json, "error");
    if (reply->status == 200 && text && *text) {
        json_int_t lifetime_s = neap_integer_member(json, "expires_in");
        lifetime_s = lifetime_s > 0 && lifetime_s <= INT32_MAX ? lifetime_s : USUAL_LIFETIME_S;
        *token = (neap_token){neap_strdup(text), now_ms + lifetime_s * 800}; /* Four fifths of it. */
    } else {
        neap_buffer_printf(why, "HTTP %d, with no access token%s", reply->status, error ? ": " : "");
        neap_response_quote(why, error ? error : "");
    }
    json_decref(json);
    return token->text != NULL;
}

void neap_token_expire(neap_token *token)
{
    token->renew_at_ms = INT64_MIN;
}

void neap_token_drop(neap_token *token)
{
    free(token->text);
    *token = (neap_token){0};
}
