#include "web/fetch_route.h"

#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/policy/outbound.h"

#include <string.h>

#define TIMEOUT_MS 5000L

/* A host that the operator chose may be anywhere, but only a public one is for the proxy. */
static bool is_permitted(const struct fetch_route *route, const struct sockaddr *peer)
{
    if (!route->request->is_trusted_host)
        return outbound_may_connect(route->request->outbound, peer);
    return route->stage == ROUTE_DIRECT ||
           outbound_may_connect(&(struct outbound_settings){0}, peer);
}

/* Of several addresses, a proxy is likeliest to reach the first in IPv4. */
static bool admit_address(struct fetch_route *route, const struct sockaddr *peer)
{
    struct address address;
    if (!address_from_socket(peer, &address) || !is_permitted(route, peer)) {
        route->has_refused = true;
        return false;
    }
    if (!route->has_address || (address_is_ipv4(&address) && !address_is_ipv4(&route->address)))
        route->address = address;
    route->has_address = true;
    return route->stage == ROUTE_DIRECT;
}

/* libcurl calls this for each address that it is about to connect to. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *peer)
{
    struct fetch_route *route = context;
    bool is_proxy = route->stage == ROUTE_PROXIED;
    if (purpose != CURLSOCKTYPE_IPCXN || !(is_proxy || admit_address(route, &peer->addr)))
        return CURL_SOCKET_BAD;
    return socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

/* The empty settings keep libcurl from reading the environment's proxy variables. */
static bool set_proxy(const struct fetch_route *route, CURL *curl)
{
    if (route->request->is_upstream && !url_host_is_loopback(route->url.host))
        return true;
    const char *proxy = route->stage == ROUTE_PROXIED ? route->request->outbound->proxy : "";
    return !curl_easy_setopt(curl, CURLOPT_PROXY, proxy) &&
           !curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
}

static CURLcode perform_until(struct fetch_route *route, CURL *curl, int64_t deadline_ms)
{
    long left_ms = (long)(deadline_ms - clock_monotonic_ms());
    if (left_ms <= 0)
        return CURLE_OPERATION_TIMEDOUT;
    bool is_guarded = set_proxy(route, curl) &&
                      !curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, left_ms) &&
                      !curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket) &&
                      !curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, route);
    return is_guarded ? curl_easy_perform(curl) : CURLE_FAILED_INIT;
}

/* The certificate is still checked against the URL's host. */
static CURLcode perform_by_address(struct fetch_route *route, CURL *curl, int64_t deadline_ms)
{
    const char *text = address_text(route->arena, &route->address);
    const char *rule = address_is_ipv4(&route->address)
                           ? arena_format(route->arena, "::%s:", text)
                           : arena_format(route->arena, "::[%s]:", text);
    struct curl_slist *rules = memory_check(curl_slist_append(NULL, rule));
    CURLcode code = curl_easy_setopt(curl, CURLOPT_CONNECT_TO, rules);
    if (code == CURLE_OK)
        code = perform_until(route, curl, deadline_ms);
    curl_slist_free_all(rules);
    return code;
}

static bool host_is_an_address(const struct fetch_route *route)
{
    struct address address;
    const char *host = route->url.host;
    return url_host_is_loopback(host) || address_parse(slice_of(host), &address);
}

static bool proxy_resolves(const struct fetch_route *route)
{
    struct strings hosts = route->request->outbound->proxy_resolves;
    return !host_is_an_address(route) &&
           (policy_host_is_listed(hosts, route->url.host) || strings_contain(hosts, "*"));
}

CURLcode fetch_route_perform(struct fetch_route *route, CURL *curl)
{
    int64_t timeout_ms = route->request->timeout_ms;
    int64_t deadline_ms = clock_monotonic_ms() + (timeout_ms ? timeout_ms : TIMEOUT_MS);
    if (!url_parse(route->arena, route->request->url, &route->url))
        return CURLE_URL_MALFORMAT;
    if (!route->request->outbound->proxy || route->request->is_upstream)
        return perform_until(route, curl, deadline_ms);
    if (proxy_resolves(route)) {
        route->stage = ROUTE_PROXIED;
        return perform_until(route, curl, deadline_ms);
    }

    /* This shows each address to open_socket(), which opens none. */
    route->stage = ROUTE_LOOKING_UP;
    CURLcode code = perform_until(route, curl, deadline_ms);
    if (route->request->is_trusted_host) {
        route->stage = route->has_refused ? ROUTE_DIRECT : ROUTE_PROXIED;
        return perform_until(route, curl, deadline_ms);
    }
    if (!route->has_address)
        return code;
    route->stage = ROUTE_PROXIED;
    return perform_by_address(route, curl, deadline_ms);
}

/* The system's reason for a connection that failed. */
static const char *connect_error(const struct fetch_route *route, CURL *curl, CURLcode code)
{
    long number = 0;
    char text[128];
    curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &number);
    if (code != CURLE_COULDNT_CONNECT || number == 0)
        return curl_easy_strerror(code);
    return arena_string(route->arena, strerror_r((int)number, text, sizeof text));
}

static const char *proxy_failure(const struct fetch_route *route, CURL *curl, CURLcode code)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &status);
    if (status / 100 == 2)
        return NULL;
    if (status == 0)
        return arena_format(route->arena, "outbound.proxy does not answer (%s)",
                            connect_error(route, curl, code));
    bool may_want_name =
        status == 403 && !route->request->is_trusted_host && !proxy_resolves(route);
    return arena_format(
        route->arena, "outbound.proxy answered HTTP %ld%s", status,
        may_want_name ? "; if it goes by names, list the host in outbound.proxyResolves" : "");
}

const char *fetch_route_failure(const struct fetch_route *route, CURL *curl, CURLcode code)
{
    if (route->stage == ROUTE_PROXIED)
        return proxy_failure(route, curl, code);
    if (route->has_refused && !route->has_address)
        return "the host's address is not public, and is not in outbound.allowPrivate";
    if (code == CURLE_COULDNT_RESOLVE_HOST ||
        (code == CURLE_OPERATION_TIMEDOUT && !route->has_address))
        return route->stage == ROUTE_LOOKING_UP
                   ? "DNS gives no address for the host; if only the proxy can look it up, list it "
                     "in outbound.proxyResolves"
                   : "DNS gives no address for the host";
    curl_off_t connected_us = 0;
    curl_easy_getinfo(curl, CURLINFO_CONNECT_TIME_T, &connected_us);
    if (code == CURLE_COULDNT_CONNECT || (code == CURLE_OPERATION_TIMEDOUT && connected_us == 0))
        return arena_format(route->arena, "no connection to the host can be made (%s)",
                            connect_error(route, curl, code));
    return NULL;
}

bool fetch_route_may_tell(const struct fetch_route *route)
{
    return route->request->is_trusted_host || (route->url.host && host_is_an_address(route));
}
