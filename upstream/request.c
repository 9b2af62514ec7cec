#include "upstream/request.h"

#include <stdlib.h>
#include <string.h>

#define REDIRECTS_MAX 3

const struct upstream_oauth *upstream_settings(const struct upstream_context *context)
{
    return &context->service->backend.connection.oauth;
}

static bool is_server_of(struct arena *arena, const struct url *url, const char *other)
{
    struct url parsed;
    return other && url_parse(arena, other, &parsed) && url_same_server(url, &parsed);
}

bool upstream_is_configured(const struct upstream_context *context, const struct url *url)
{
    const struct upstream_oauth *oauth = upstream_settings(context);
    const char *urls[] = {oauth->issuer, oauth->metadata_url, oauth->authorization_url,
                          oauth->token_url, oauth->registration_url};
    for (size_t i = 0; i < COUNT_OF(urls); i++)
        if (is_server_of(context->arena, url, urls[i]))
            return true;
    return false;
}

static bool upstream_is_on_loopback(const struct upstream_context *context)
{
    struct url url;
    return url_parse(context->arena, context->service->backend.url, &url) &&
           url_host_is_loopback(url.host);
}

/* A remote upstream may not direct a token, or the browser, to plain http on loopback. */
bool upstream_may_use(const struct upstream_context *context, const char *url)
{
    struct url parsed;
    if (!url || !url_parse(context->arena, url, &parsed) || parsed.has_userinfo ||
        parsed.has_fragment)
        return false;
    return text_equal(parsed.scheme, "https") ||
           is_server_of(context->arena, &parsed, context->service->backend.url) ||
           (text_equal(parsed.scheme, "http") && url_host_is_loopback(parsed.host) &&
            (upstream_is_on_loopback(context) || upstream_is_configured(context, &parsed)));
}

/* A gateway in front of the upstream may demand them. Those that differ by user are left out. */
static struct strings configured_headers(struct arena *arena,
                                         const struct backend_settings *backend)
{
    const char **lines = arena_array(arena, backend->header_count, sizeof *lines);
    size_t count = 0;
    for (size_t i = 0; i < backend->header_count; i++) {
        const struct user_pair *header = &backend->headers[i];
        struct slice name = slice_of(header->name);
        if (header->value.parts.count == 1 && !header->secrets &&
            !slice_is_caseless(name, "Accept") && !slice_is_caseless(name, "Content-Type") &&
            !slice_is_caseless(name, "Content-Length"))
            lines[count++] =
                arena_format(arena, "%s: %s", header->name, header->value.parts.items[0]);
    }
    return (struct strings){lines, count};
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void set_trust(const struct upstream_context *context, const struct url *url,
                      struct fetch_request *request)
{
    const struct backend_settings *backend = &context->service->backend;
    struct outbound_settings *outbound = arena_new(context->arena, sizeof *outbound);
    *outbound = context->policy->outbound;
    request->outbound = outbound;
    request->is_upstream = is_server_of(context->arena, url, backend->url);
    request->is_trusted_host = request->is_upstream || upstream_is_configured(context, url);
    request->may_use_loopback_http = upstream_is_on_loopback(context);
    if (request->is_upstream)
        request->headers = configured_headers(context->arena, backend);
    if (backend->ca_file || request->is_upstream)
        outbound->ca_file = backend->ca_file;
    if (!outbound->ca_file) {
        outbound->ca_file = variable("SSL_CERT_FILE");
        request->ca_directory = variable("SSL_CERT_DIR");
    }
}

struct fetched upstream_fetch(struct upstream_context *context, struct fetch_request request)
{
    static const char *const wanted[] = {"WWW-Authenticate", "Location"};
    struct arena *arena = context->arena;
    struct fetched fetched;
    struct url url;
    context->no_route = NULL;
    if (!upstream_may_use(context, request.url) || !url_parse(arena, request.url, &url))
        return (struct fetched){.problem = arena_format(arena, "\"%s\" is not an https URL",
                                                        upstream_quote(arena, request.url))};
    set_trust(context, &url, &request);
    request.wanted_headers = (struct strings){wanted, COUNT_OF(wanted)};
    if (context->gate)
        fetch_gate_send(context->gate, context->request, &request, &fetched);
    else
        fetched = fetch_json(arena, &request);
    context->no_route = fetched.no_route;
    if (fetched.status && fetched.status != 200) {
        json_t *json = arena_json(arena, json_loadb(fetched.body.data, fetched.body.length,
                                                    JSON_DECODE_INT_AS_REAL, NULL));
        fetched.json = json_is_object(json) ? json : NULL;
    }
    /* The rest of the URL may hold the operator's key. */
    fetched.problem = fetched.json && fetched.status / 100 == 2
                          ? NULL
                          : arena_format(arena, "%s: %s", url_origin(arena, &url), fetched.problem);
    return fetched;
}

struct fetched upstream_fetch_following(struct upstream_context *context,
                                        struct fetch_request request)
{
    for (int redirects = 0;; redirects++) {
        struct fetched fetched = upstream_fetch(context, request);
        if (fetched.status / 100 != 3 || redirects == REDIRECTS_MAX)
            return fetched;
        request.url = url_resolve_within_origin(context->arena, request.url, fetched.headers[1]);
        if (!request.url)
            return fetched;
    }
}

bool upstream_is_down(const struct fetched *fetched)
{
    long status = fetched->status;
    return status == 0 || status == 408 || status == 429 || status >= 500;
}

const char *upstream_quote(struct arena *arena, const char *text)
{
    return http_description(arena, arena_format(arena, "%.200s", text ? text : ""));
}

const char *upstream_quote_error(struct arena *arena, const char *code, const char *description)
{
    return arena_format(arena, "%s%s%s", upstream_quote(arena, code), description ? ": " : "",
                        upstream_quote(arena, description));
}
