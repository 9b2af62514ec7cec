#include "web/fetch.h"

#include "core/base/encoding.h"
#include "core/base/memory.h"
#include "web/fetch_route.h"

#include <curl/curl.h>
#include <string.h>
#include <time.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BODY_BYTES_MAX 65536
#define TRUSTED_BODY_BYTES_MAX 1048576 /* a provider's tokens may list thousands of groups */
#define HEADER_BYTES_MAX 32768
#define FRESH_SECONDS_UNSTATED 300
#define FRESH_SECONDS_MAX 86400

struct transfer {
    struct fetch_route route;
    struct buffer body;
    size_t header_bytes;
};

/* -1 if the directives say nothing of it. */
static int64_t stated_max_age(const char *cache_control)
{
    int64_t lifetime = -1;
    struct slice rest = slice_of(cache_control);
    for (struct slice value; slice_next(&rest, ',', &value);) {
        struct slice name = SLICE("");
        slice_next(&value, '=', &name);
        name = slice_trim(name);
        if (slice_is_caseless(name, "no-store") || slice_is_caseless(name, "no-cache"))
            return 0;
        if (!slice_is_caseless(name, "max-age") || lifetime >= 0)
            continue;
        value = slice_trim(value);
        if (value.length > 2 && slice_starts_with(value, "\"") && slice_ends_with(value, "\""))
            value = slice_after(slice_first(value, value.length - 1), 1);
        if (!slice_to_integer(value, &lifetime))
            return 0;
    }
    return lifetime;
}

int64_t fetch_freshness(const struct cache_headers *headers, int64_t now)
{
    int64_t lifetime = stated_max_age(headers->cache_control);
    if (lifetime < 0 && headers->expires) {
        int64_t date = headers->date ? curl_getdate(headers->date, NULL) : -1;
        lifetime = curl_getdate(headers->expires, NULL) - (date < 0 ? now : date);
    } else if (lifetime < 0) {
        lifetime = FRESH_SECONDS_UNSTATED;
    }
    int64_t age = 0;
    if (!headers->age || !slice_to_integer(slice_of(headers->age), &age))
        age = 0;
    if (lifetime <= age)
        return 0;
    return lifetime - age < FRESH_SECONDS_MAX ? lifetime - age : FRESH_SECONDS_MAX;
}

const char *fetch_header_value(CURL *curl, struct arena *arena, const char *name)
{
    struct buffer joined = {0};
    struct curl_header *header;
    size_t count = 0;
    while (curl_easy_header(curl, name, count, CURLH_HEADER, -1, &header) == CURLHE_OK) {
        buffer_append_text(&joined, count++ ? "," : "");
        buffer_append_text(&joined, header->value);
    }
    const char *value = count ? arena_text(arena, buffer_slice(&joined)) : NULL;
    buffer_free(&joined);
    return value;
}

static size_t keep_body(const char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    buffer_append(&transfer->body, (struct slice){bytes, size * count});
    return transfer->body.overflowed ? 0 : count;
}

/* Older versions of libcurl keep any number of headers. */
static size_t count_header(const char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    (void)bytes;
    transfer->header_bytes += size * count;
    return transfer->header_bytes > HEADER_BYTES_MAX ? 0 : count;
}

/* libcurl never asks a resolver for "localhost", so these hosts do mean this machine. */
static const char *protocols_for(struct arena *arena, const struct fetch_request *request)
{
    struct url url;
    bool may_be_plain = request->is_upstream ||
                        ((request->is_trusted_host || request->may_use_loopback_http) &&
                         url_parse(arena, request->url, &url) && url_host_is_loopback(url.host));
    return may_be_plain ? "http,https" : "https";
}

/* If this libcurl rejects any of these options, the fetch must not go ahead. */
static bool set_guards(CURL *curl, struct transfer *transfer, const char *protocols)
{
    const char *ca_file = transfer->route.request->outbound->ca_file;
    const char *ca_directory = transfer->route.request->ca_directory;
    return !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, protocols) &&
           !curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 0L) &&
           !curl_easy_setopt(curl, CURLOPT_DISALLOW_USERNAME_IN_URL, 1L) &&
           !curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           !curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           !curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_body) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer) &&
           !curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, count_header) &&
           !curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer) &&
           (!ca_directory || !curl_easy_setopt(curl, CURLOPT_CAPATH, ca_directory)) &&
           (!ca_file || !curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file));
}

static int is_cancelled(void *request, curl_off_t to_receive, curl_off_t received,
                        curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    return *((const struct fetch_request *)request)->cancelled;
}

static void allow_cancelling(CURL *curl, const struct fetch_request *request)
{
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, request);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* without waiting for a resolver that hangs */
#endif
}

static struct curl_slist *add_header(struct curl_slist *headers, struct arena *arena,
                                     const char *name, const char *value)
{
    if (!value)
        return headers;
    return memory_check(curl_slist_append(headers, arena_format(arena, "%s: %s", name, value)));
}

static CURLcode perform(CURL *curl, struct fetch_route *route)
{
    struct arena *arena = route->arena;
    const struct fetch_request *request = route->request;
    const char *authorization = request->authorization;
    if (authorization && strpbrk(authorization, "\r\n"))
        return CURLE_BAD_FUNCTION_ARGUMENT;
    struct curl_slist *headers =
        add_header(NULL, arena, "Accept", request->accept ? request->accept : "application/json");
    headers = add_header(headers, arena, "Authorization", authorization);
    headers = add_header(headers, arena, "Content-Type", request->content_type);
    for (size_t i = 0; i < request->headers.count; i++)
        headers = memory_check(curl_slist_append(headers, request->headers.items[i]));
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    if (request->form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->form);
    if (request->is_head)
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    if (request->cancelled)
        allow_cancelling(curl, request);
    CURLcode code = fetch_route_perform(route, curl);
    curl_slist_free_all(headers);
    return code;
}

static void explain_failure(CURL *curl, const struct transfer *transfer, CURLcode code,
                            struct fetched *fetched)
{
    const struct fetch_route *route = &transfer->route;
    fetched->no_route = fetch_route_failure(route, curl, code);
    if (fetched->no_route)
        fetched->problem =
            fetch_route_may_tell(route)
                ? arena_format(route->arena, FETCH_UNREACHED ": %s", fetched->no_route)
                : FETCH_UNREACHED ": it has no way out to the internet, or the host "
                                  "is down or not public";
    else if (transfer->body.overflowed || transfer->header_bytes > HEADER_BYTES_MAX)
        fetched->problem = "the response is too large";
    else
        fetched->problem = curl_easy_strerror(code);
}

static void read_response(CURL *curl, struct arena *arena, struct fetched *fetched)
{
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &fetched->status);
    if (fetched->status != 200) {
        bool redirect = fetched->status / 100 == 3;
        fetched->problem = arena_format(arena, "it answered HTTP %ld%s", fetched->status,
                                        redirect ? ", and redirects are not followed" : "");
        return;
    }
    json_t *json =
        arena_json(arena, json_loadb(fetched->body.data, fetched->body.length,
                                     JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL));
    if (!json_is_object(json)) {
        fetched->problem = "the response is not a JSON object";
        return;
    }
    struct cache_headers headers = {
        .cache_control = fetch_header_value(curl, arena, "Cache-Control"),
        .expires = fetch_header_value(curl, arena, "Expires"),
        .date = fetch_header_value(curl, arena, "Date"),
        .age = fetch_header_value(curl, arena, "Age"),
    };
    fetched->json = json;
    fetched->fresh_seconds = fetch_freshness(&headers, time(NULL));
}

struct fetched fetch_json(struct arena *arena, const struct fetch_request *request)
{
    struct transfer transfer = {.route = {.arena = arena, .request = request},
                                .body.limit = request->is_trusted_host ? TRUSTED_BODY_BYTES_MAX
                                                                       : BODY_BYTES_MAX};
    struct fetched fetched = {0};
    CURL *curl = memory_check(curl_easy_init());
    bool is_guarded = set_guards(curl, &transfer, protocols_for(arena, request));
    CURLcode code = is_guarded ? perform(curl, &transfer.route) : CURLE_FAILED_INIT;
    if (code == CURLE_OK) {
        /* RFC 8259 §8.1 lets a parser ignore a byte order mark. */
        if (slice_starts_with(buffer_slice(&transfer.body), BYTE_ORDER_MARK))
            buffer_drop_front(&transfer.body, strlen(BYTE_ORDER_MARK));
        fetched.body = arena_slice(arena, buffer_slice(&transfer.body));
        struct strings wanted = request->wanted_headers;
        fetched.headers = arena_array(arena, wanted.count, sizeof *fetched.headers);
        for (size_t i = 0; i < wanted.count; i++)
            fetched.headers[i] = fetch_header_value(curl, arena, wanted.items[i]);
        read_response(curl, arena, &fetched);
    } else {
        explain_failure(curl, &transfer, code, &fetched);
    }
    curl_easy_cleanup(curl);
    buffer_wipe(&transfer.body);
    return fetched;
}

/* RFC 6749 §2.3.1: both halves are form-encoded first. */
const char *fetch_basic_credentials(struct arena *arena, const char *client_id, const char *secret)
{
    struct buffer pair = {0};
    percent_encode(&pair, slice_of(client_id));
    buffer_append_byte(&pair, ':');
    percent_encode(&pair, slice_of(secret));
    struct buffer header = {0};
    buffer_append_text(&header, "Basic ");
    base64_encode(&header, buffer_slice(&pair));
    const char *credentials = arena_text(arena, buffer_slice(&header));
    buffer_wipe(&pair);
    buffer_wipe(&header);
    return credentials;
}
