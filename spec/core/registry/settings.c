/* The settings under schema.registry., signing in, and secrets. */
#include "rig.h"

#define URL "'@url': 'https://one', "
#define OAUTH                                                                                                \
    URL "'@bearer.auth.issuer.endpoint.url': 'https://issuer/token', '@bearer.auth.client.id': 'ann', "      \
        "'@bearer.auth.client.secret': 'quince'"
#define ANN_QUINCE "YW5uOnF1aW5jZQ=="
#define BOB_PLUM "Ym9iOnBsL3VtQA==" /* bob:pl/um@ */

static void refuses_bad_settings_with_a_remedy(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'@uri': 'x'", "did you mean 'schema.registry.url'?"},
        {"'@url': 'host:8081'", "does not start with http:// or https://"},
        {"'@url': 'http://a,ftp://b'", "does not start with http://"},
        {"'@url': 'http://'", "no valid host"},
        {"'@url': 'http://a:99999'", "no valid host"},
        {"'@url': 'http://u:hunter2/x@a'", "write / as %2F"},
        {"'@url': 'http://u:hunter2,x@a'", "a comma as %2C"},
        {"'@url': 'http://a http://b'", "has a space"},
        {"'@url': 'http://a/?b'", "a query"},
        {URL "'basic.auth.user.info': 'u:hunter2'", "write 'schema.registry.basic.auth.user.info'"},
        {"'@basic.auth.user.info': 'hunter2'", "must be user:password"},
        {"'@basic.auth.credentials.source': 'USER_INFO'", "so set schema.registry.basic.auth.user.info"},
        {"'@basic.auth.credentials.source': 'SASL_INHERIT'", "must be USER_INFO or URL"},
        {"'@url': 'http://u:hunter2@a', '@basic.auth.user.info': 'u:p'", "keep one"},
        {"'@url': 'http://u:hunter2@a', '@bearer.auth.token': 't'", "keep one"},
        {"'@bearer.auth.token': 'hunter2\\r\\nX: y'", "a line break"},
        {"'@bearer.auth.client.id': 'ann'", "issuer.endpoint.url' is not set, and OAuth needs it"},
        {"'@ssl.truststore.location': 'trust.jks'", "keytool -list -rfc"},
        {"'@ssl.truststore.password': 'hunter2'", "keytool -list -rfc"},
        {"'@ssl.keystore.location': 'keys', '@ssl.keystore.type': 'JKS'", "-deststoretype PKCS12"},
        {"'@ssl.key.location': 'key.pem'", "ssl.certificate.location' is not set"},
        {"'@ssl.ca.location': 'a', '@ssl.truststore.location': 'b'", "keep one"},
        {"'@ssl.endpoint.identification.algorithm': ''", "must be https, or none"},
        {"'@request.timeout.ms': 0", "a whole number from 1"},
        {"'@auto.register.schemas': true", "register = true"},
    };
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        neap_job *job = rig_job(cases[i][0], true);
        assert_false(neap_schema_registry_check_settings(job, &rig.error));
        assert_holds(rig.error.message, cases[i][1]);
        assert_lacks(rig.error.message, "hunter2");
        neap_job_destroy(job);
    }
}

static void does_not_judge_what_is_unexpanded(void **state)
{
    (void)state;
    neap_job *job =
        rig_job("'@url': '${URLS:-http://a:1,http://b:2}', '@basic.auth.user.info': '${USER_INFO}', "
                "'@request.timeout.ms': '${MS}', '@basic.auth.credentials.source': '${SOURCE}'",
                false);
    assert_true(neap_schema_registry_check_settings(job, &rig.error));
    neap_job_destroy(job);
}

static void signs_in(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {URL "'@basic.auth.user.info': 'ann:quince', '@bearer.auth.token': ''",
         "[Authorization: Basic " ANN_QUINCE "]"},
        {"'@url': 'HTTP://bob:pl%2Fum@@[::1]:8081'", "GET HTTP://[::1]:8081/schemas/ids/1 "},
        {"'@url': 'http://bob:pl%2Fum@@one'", "[Authorization: Basic " BOB_PLUM "]"},
        {URL "'@bearer.auth.token': 'damson', '@bearer.auth.logical.cluster': 'lsrc-1', "
             "'@bearer.auth.identity.pool.id': 'pool-2'",
         "[Authorization: Bearer damson] [target-sr-cluster: lsrc-1] [Confluent-Identity-Pool-Id: pool-2]"},
    };
    uint32_t id = rig_add("s", "R", "int");
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        rig_start(cases[i][0]);
        assert_int_equal(rig_fetch(id, 10), NEAP_FOUND);
        assert_holds(rig.requests.data, cases[i][1]);
    }
    rig_start("'@url': 'http://bob:pl%2Fum@@one,http://two'");
    rig_intercept("//one/", 0, "");
    assert_int_equal(rig_fetch(id, 10), NEAP_FOUND);
    assert_int_equal(rig_count_requests("Authorization"), 1);
}

static void gets_and_renews_oauth_tokens(void **state)
{
    (void)state;
    rig_start(OAUTH ", '@bearer.auth.scope': 'a b&c'");
    rig_intercept("issuer", 401, "{'error': 'invalid_client'}");
    assert_int_equal(rig_fetch(rig_add("s", "A", "int"), 60000), NEAP_UNAVAILABLE);
    assert_holds(rig_waits_for(1),
                 "issuer https://issuer/token: HTTP 401, with no access token: invalid_client");
    assert_holds(rig.requests.data, "[Authorization: Basic " ANN_QUINCE "]");
    assert_holds(rig.requests.data, " grant_type=client_credentials&scope=a%20b%26c\n");
    assert_in_range(rig.request_count, 12, 32);

    rig_intercept("issuer", 200, "{'access_token': 'first', 'expires_in': 100}");
    assert_int_equal(rig_fetch(1, 5010), NEAP_FOUND);
    rig_intercept("issuer", 200, "{'access_token': 'second'}");
    assert_int_equal(rig_fetch(rig_add("s", "B", "int"), 90000), NEAP_FOUND);
    assert_int_equal(rig_fetch(rig_add("s", "C", "int"), 10), NEAP_FOUND);
    assert_int_equal(rig_count_requests("Bearer first"), 2);
    assert_int_equal(rig_count_requests("Bearer second"), 1);

    rig_intercept("//one/", 401, "{'error_code': 401, 'message': 'second is revoked'}");
    assert_int_equal(rig_fetch(rig_add("s", "D", "int"), 10), NEAP_UNAVAILABLE);
    assert_lacks(rig_waits_for(4), "second");
    rig_intercept("issuer", 200, "{'access_token': 'third'}");
    assert_int_equal(rig_fetch(4, 200), NEAP_FOUND);
    assert_int_equal(rig_count_requests("Bearer third"), 1);
}

static void masks_each_form_of_a_secret(void **state)
{
    (void)state;
    const char *config = "'@url': 'http://bob:pl%2Fum@@one', '@basic.auth.credentials.source': 'URL'";
    rig_start(config);
    rig_intercept("/", 401, "{'error_code': 401, 'message': 'URL pl%2Fum@ pl/um@ " BOB_PLUM "'}");
    assert_int_equal(rig_fetch(1, 10), NEAP_UNAVAILABLE);
    assert_holds(rig_waits_for(1), ": URL *** *** ***)");

    neap_job *job =
        rig_job("'@basic.auth.user.info': 'cy:sloe', '@bearer.auth.token': 'sloe', '@ssl.keystore.key': "
                "'sloe', '@ssl.key.password': 'sloe', '@bearer.auth.client.secret': 'sloe', "
                "'@url': 'http://a,http://cy:sloe@b', '@basic.auth.credentials.source': 'USER_INFO'",
                false);
    char *described = neap_job_describe(job);
    assert_lacks(described, "sloe");
    assert_holds(described, "USER_INFO");
    free(described);
    neap_job_destroy(job);
}

static void takes_javas_names_for_tls(void **state)
{
    (void)state;
    rig_start(URL "'@ssl.truststore.location': 'ca.pem', '@ssl.keystore.location': 'me.p12', "
                  "'@ssl.keystore.password': 'of-store', '@ssl.key.password': 'of-key'");
    assert_int_equal(rig_fetch(1, 0), NEAP_UNAVAILABLE);
    assert_string_equal(rig.tls.ca_location, "ca.pem");
    assert_string_equal(rig.tls.certificate_location, "me.p12");
    assert_string_equal(rig.tls.key_password, "of-store");
    assert_true(rig.tls.is_pkcs12 && !rig.tls.allows_any_host);
}

int run_settings_tests(void)
{
    const struct CMUnitTest settings[] = {
        rig_test(refuses_bad_settings_with_a_remedy),
        rig_test(does_not_judge_what_is_unexpanded),
        rig_test(signs_in),
        rig_test(gets_and_renews_oauth_tokens),
        rig_test(masks_each_form_of_a_secret),
        rig_test(takes_javas_names_for_tls),
    };
    return cmocka_run_group_tests(settings, NULL, NULL);
}
