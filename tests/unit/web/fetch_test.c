/* A form posted over real TLS, to a loopback server that the test starts. */
#include "web/fetch.h"

#include "core/base/file.h"
#include "core/base/json.h"
#include "tests/unit/support.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <microhttpd.h>
#include <openssl/pem.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <string.h>

struct host {
    struct arena arena;
    char *directory;
    struct MHD_Daemon *daemon;
    struct address_range loopback;
    struct outbound_settings outbound;
    const char *url;
    struct buffer body;
};

/* Answers with the request, as JSON. */
static enum MHD_Result echo(void *context, struct MHD_Connection *connection, const char *path,
                            const char *method, const char *version, const char *upload,
                            size_t *upload_size, void **begun)
{
    struct host *host = context;
    if (!*begun || *upload_size) {
        buffer_append(&host->body, (struct slice){upload, *upload_size});
        *upload_size = 0;
        *begun = host;
        return MHD_YES;
    }
    json_t *seen = json_pack(
        "{ss++++ ss ss? ss?}", "line", method, " ", path, " ", version, "body",
        buffer_text(&host->body), "type",
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Type"), "authorization",
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization"));
    char *text = json_dumps(seen, 0);
    json_decref(seen);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
    enum MHD_Result result = MHD_queue_response(connection, 200, response);
    MHD_destroy_response(response);
    return result;
}

/* A key and its self-signed certificate for 127.0.0.1, as one PEM text. */
static const char *make_identity(struct arena *arena)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"127.0.0.1", -1, -1,
                               0);
    X509_set_issuer_name(certificate, name);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);

    BIO *memory = BIO_new(BIO_s_mem());
    PEM_write_bio_X509(memory, certificate);
    PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL);
    char *pem;
    long length = BIO_get_mem_data(memory, &pem);
    const char *identity = arena_text(arena, (struct slice){pem, (size_t)length});
    BIO_free(memory);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return identity;
}

static int start_host(void **state)
{
    struct host *host = *state = calloc(1, sizeof *host);
    const char *identity = make_identity(&host->arena);
    struct error error;
    host->directory = support_directory();
    host->outbound.ca_file = arena_format(&host->arena, "%s/ca.pem", host->directory);
    assert_true(file_create_private(host->outbound.ca_file, slice_of(identity), &error));
    assert_true(address_range_parse("127.0.0.1", &host->loopback));
    host->outbound.allow_private = (struct address_ranges){&host->loopback, 1};

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    host->daemon = MHD_start_daemon(MHD_USE_TLS | MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, echo,
                                    host, MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_HTTPS_MEM_KEY,
                                    identity, MHD_OPTION_HTTPS_MEM_CERT, identity, MHD_OPTION_END);
    assert_non_null(host->daemon);
    host->url = arena_format(&host->arena, "https://127.0.0.1:%d/token",
                             MHD_get_daemon_info(host->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    return 0;
}

static int stop_host(void **state)
{
    struct host *host = *state;
    MHD_stop_daemon(host->daemon);
    support_remove_directory(host->directory);
    buffer_free(&host->body);
    arena_free(&host->arena);
    free(host);
    return 0;
}

static const char *seen(const struct fetched *fetched, const char *name)
{
    return json_member_text(fetched->json, name);
}

static void a_form_is_posted_with_its_credentials(void **state)
{
    struct host *host = *state;
    struct fetch_request request = {.url = host->url,
                                    .outbound = &host->outbound,
                                    .form = "code=a%20b",
                                    .authorization = "Basic YTpi"};
    struct fetched fetched = fetch_json(&host->arena, &request);
    if (fetched.problem)
        fail_msg("%s", fetched.problem);
    assert_string_equal(seen(&fetched, "line"), "POST /token HTTP/1.1");
    assert_string_equal(seen(&fetched, "body"), "code=a%20b");
    assert_string_equal(seen(&fetched, "type"), "application/x-www-form-urlencoded");
    assert_string_equal(seen(&fetched, "authorization"), "Basic YTpi");
}

static void credentials_cannot_add_a_header(void **state)
{
    struct host *host = *state;
    struct fetch_request request = {.url = host->url,
                                    .outbound = &host->outbound,
                                    .form = "a=1",
                                    .authorization = "Basic YTpi\r\nX-Other: 1"};
    struct fetched fetched = fetch_json(&host->arena, &request);
    assert_int_equal(fetched.status, 0);
    assert_non_null(fetched.problem);
}

static void plain_http_is_refused(void **state)
{
    struct host *host = *state;
    const char *url = arena_format(&host->arena, "http%s", strchr(host->url, ':'));
    struct fetched fetched =
        fetch_json(&host->arena, &(struct fetch_request){.url = url, .outbound = &host->outbound});
    assert_string_equal(fetched.problem, curl_easy_strerror(CURLE_UNSUPPORTED_PROTOCOL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_form_is_posted_with_its_credentials),
        cmocka_unit_test(credentials_cannot_add_a_header),
        cmocka_unit_test(plain_http_is_refused),
    };
    curl_global_init(CURL_GLOBAL_DEFAULT);
    int failures = cmocka_run_group_tests(tests, start_host, stop_host);
    curl_global_cleanup();
    return failures;
}
