/* A bearer token from an OAuth issuer, by the client credentials grant. */
#ifndef NEAP_REGISTRY_TOKEN_H
#define NEAP_REGISTRY_TOKEN_H

#include "settings.h"

/* Zeroed is none. */
typedef struct {
    char *text;
    int64_t renew_at_ms;
} neap_token;

neap_http_call *neap_token_request(neap_network *network, const neap_registry_settings *settings,
                                   neap_http_done *done, void *owner);
/* Replaces the token with the one in the issuer's reply. If there is none, appends the reason to `why`. */
bool neap_token_read(neap_token *token, const neap_http_reply *reply, int64_t now_ms, neap_buffer *why);
/* Its text stays, to be kept out of the replies that are still to come. */
void neap_token_expire(neap_token *token);
void neap_token_drop(neap_token *token);

#endif
