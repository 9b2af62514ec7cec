#include "app/doctor/request.h"

#include "app/monitor/probe.h"
#include "core/base/memory.h"

#include <curl/curl.h>
#include <string.h>

#define BODY_BYTES_MAX ((size_t)256 * 1024)
#define TIMEOUT_MS 10000L
#define EVENT_TIMEOUT_MS 4000L

struct download {
    const struct doctor_request *request;
    struct buffer body;
    bool has_event;
};

static size_t keep_body(const char *bytes, size_t size, size_t count, void *context)
{
    struct download *download = context;
    buffer_append(&download->body, (struct slice){bytes, size * count});
    download->has_event =
        download->request->first_event && strstr(buffer_text(&download->body), "data:");
    return download->has_event || download->body.overflowed ? 0 : count;
}

static CURLcode perform(CURL *curl, struct download *download)
{
    const struct doctor_request *request = download->request;
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < request->headers.count; i++)
        headers = memory_check(curl_slist_append(headers, request->headers.items[i]));
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_CERTINFO, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     request->first_event ? EVENT_TIMEOUT_MS : TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, PROBE_AGENT);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, ""); /* a proxy that compresses may buffer */
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, download);
    if (request->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, request->ca_file);
    if (request->json)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->json);
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    if (download->has_event)
        return CURLE_OK;
    return code == CURLE_OK && request->first_event ? CURLE_GOT_NOTHING : code;
}

static enum request_failure failure_of(CURL *curl, CURLcode code)
{
    curl_off_t connected_after = 0;
    curl_easy_getinfo(curl, CURLINFO_CONNECT_TIME_T, &connected_after);
    switch (code) {
    case CURLE_OK:
        return FAILURE_NONE;
    case CURLE_SSL_CONNECT_ERROR:
        return FAILURE_NO_TLS;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return FAILURE_BAD_CERTIFICATE;
    default:
        return connected_after ? FAILURE_NO_ANSWER : FAILURE_NO_CONNECTION;
    }
}

static int64_t certificate_expiry(CURL *curl)
{
    static const char label[] = "Expire date:";
    struct curl_certinfo *chain = NULL;
    if (curl_easy_getinfo(curl, CURLINFO_CERTINFO, &chain) != CURLE_OK || !chain->num_of_certs)
        return 0;
    for (const struct curl_slist *fact = chain->certinfo[0]; fact; fact = fact->next)
        if (slice_starts_with(slice_of(fact->data), label))
            return curl_getdate(fact->data + strlen(label), NULL);
    return 0;
}

static const char *header_value(CURL *curl, struct arena *arena, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? arena_string(arena, header->value)
               : "";
}

struct doctor_response doctor_request_send(struct arena *arena,
                                           const struct doctor_request *request)
{
    struct download download = {.request = request, .body.limit = BODY_BYTES_MAX};
    char *why = arena_new(arena, CURL_ERROR_SIZE);
    CURL *curl = memory_check(curl_easy_init());
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, why);
    CURLcode code = perform(curl, &download);
    long local_port = 0;
    curl_easy_getinfo(curl, CURLINFO_LOCAL_PORT, &local_port);
    struct doctor_response result = {
        .failure = failure_of(curl, code),
        .why = *why ? why : curl_easy_strerror(code),
        .local_port = (int)local_port,
        .certificate_expires_at = certificate_expiry(curl),
        .json = arena_json(arena, json_loads(buffer_text(&download.body), 0, NULL)),
        .location = header_value(curl, arena, "Location"),
        .challenge = header_value(curl, arena, "WWW-Authenticate"),
    };
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &result.status);
    curl_easy_cleanup(curl);
    buffer_free(&download.body);
    return result;
}
