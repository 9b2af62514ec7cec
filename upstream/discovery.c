#include "upstream/discovery.h"

#include "core/base/json.h"
#include "core/policy/issuer.h"
#include "upstream/challenge.h"

#include <string.h>

#define SERVERS_MAX 4 /* of authorization_servers; later ones are not tried */
#define RESOURCE_METADATA "/.well-known/oauth-protected-resource"
#define OAUTH_METADATA "/.well-known/oauth-authorization-server"
#define OPENID_METADATA "/.well-known/openid-configuration"

/* Some servers answer initialize without a token, but none that needs one lists its tools. */
#define PROBE "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\",\"params\":{}}"

struct search {
    struct upstream_context *context;
    struct arena *arena;
    struct discovery *found;
    struct url url; /* the upstream's */
    bool demands_token;
    struct challenge challenge;
    const json_t *servers; /* NULL if the upstream has no resource metadata */
};

bool discovery_lists(const struct discovery *discovery, const char *name, const char *word)
{
    return json_array_has_text(json_object_get(discovery->metadata, name), word);
}

bool discovery_says(const struct discovery *discovery, const char *name)
{
    return json_is_true(json_object_get(discovery->metadata, name));
}

static const char *without_final_slash(struct arena *arena, const char *text)
{
    struct slice slice = slice_of(text);
    return arena_text(arena, slice_first(slice, slice.length - slice_ends_with(slice, "/")));
}

static const char *read_challenge(struct search *search)
{
    const struct backend_settings *backend = &search->context->service->backend;
    struct fetch_request probe = {.url = backend->url, .form = PROBE};
    probe.content_type = "application/json";
    probe.accept = "application/json, text/event-stream";
    struct fetched reply = upstream_fetch_following(search->context, probe);
    if (reply.status == 0 || reply.status == 429 || reply.status > 501)
        return reply.problem;
    /* A server of the HTTP+SSE transport guards only the GET at this URL. */
    if (reply.status == 404 || reply.status == 405) {
        probe.form = probe.content_type = NULL;
        reply = upstream_fetch_following(search->context, probe);
    }
    search->demands_token = reply.status == 401;
    if (reply.status == 401 || reply.status == 403)
        search->challenge = challenge_read(search->arena, reply.headers[0]);
    return NULL;
}

/*
 * The first of the documents that exists. A server that is down ends the search, since going on
 * would take it for a server that lacks the document.
 */
static struct fetched fetch_first(struct search *search, const char *const *urls, size_t count)
{
    struct fetched fetched = {0};
    for (size_t i = 0; i < count; i++) {
        fetched = upstream_fetch_following(search->context, (struct fetch_request){.url = urls[i]});
        if (!fetched.problem || upstream_is_down(&fetched))
            break;
    }
    return fetched;
}

/* RFC 9728 §3.3. Metadata at the root describes the origin, and so every path below it. */
static bool covers_upstream(const struct search *search, const char *resource)
{
    struct url url;
    if (!resource || !url_parse(search->arena, resource, &url) || url.has_fragment ||
        url.has_userinfo || !url_same_server(&url, &search->url))
        return false;
    const char *path = without_final_slash(search->arena, url.path);
    return slice_starts_with(slice_of(arena_format(search->arena, "%s/", search->url.path)),
                             arena_format(search->arena, "%s/", path));
}

static const char *scopes_in(struct arena *arena, const json_t *array)
{
    struct buffer words = {.limit = SCOPE_BYTES_MAX};
    for (size_t i = 0; i < json_array_size(array) && !words.overflowed; i++) {
        buffer_append(&words, slice_of(json_string_value(json_array_get(array, i))));
        buffer_append_byte(&words, ' ');
    }
    const char *scope = scope_union(arena, buffer_text(&words), NULL);
    buffer_free(&words);
    return scope;
}

static const char *read_resource_metadata(struct search *search)
{
    struct arena *arena = search->arena;
    const char *named = search->challenge.resource_metadata;
    const char *origin = url_origin(arena, &search->url);
    const char *path = without_final_slash(arena, search->url.path);
    const char *urls[] = {arena_format(arena, "%s" RESOURCE_METADATA "%s", origin, path),
                          arena_format(arena, "%s" RESOURCE_METADATA, origin)};
    struct fetched fetched =
        named ? fetch_first(search, &named, 1) : fetch_first(search, urls, *path ? 2 : 1);
    if (fetched.problem && (named || upstream_is_down(&fetched)))
        return arena_format(arena, "its resource metadata cannot be read (%s)", fetched.problem);
    if (fetched.problem)
        return NULL;
    const char *resource = json_member_text(fetched.json, "resource");
    if (!covers_upstream(search, resource))
        return arena_format(arena, "its resource metadata is for another resource, \"%s\"",
                            upstream_quote(arena, resource));
    search->found->resource = resource;
    search->found->scopes_supported =
        scopes_in(arena, json_object_get(fetched.json, "scopes_supported"));
    search->servers = json_object_get(fetched.json, "authorization_servers");
    return NULL;
}

/* RFC 8414 §3.3. `issuer` is NULL if the operator named the document itself. */
static const char *read_server_metadata(struct search *search, const char *issuer,
                                        const json_t *metadata)
{
    struct discovery *found = search->found;
    found->metadata = metadata;
    found->issuer = json_member_text(metadata, "issuer");
    found->authorization_endpoint = json_member_text(metadata, "authorization_endpoint");
    found->token_endpoint = json_member_text(metadata, "token_endpoint");
    found->registration_endpoint = json_member_text(metadata, "registration_endpoint");
    found->revocation_endpoint = json_member_text(metadata, "revocation_endpoint");
    if (!found->issuer || (issuer && !issuer_is_same(found->issuer, issuer)))
        return arena_format(search->arena,
                            "its authorization server's metadata is for another issuer, \"%s\". An "
                            "administrator who trusts that one can set oauth.authServerMetadataUrl",
                            upstream_quote(search->arena, found->issuer));
    if (!upstream_may_use(search->context, found->authorization_endpoint) ||
        !upstream_may_use(search->context, found->token_endpoint))
        return "an endpoint of its authorization server is missing, or is not https";
    if (!discovery_lists(found, "code_challenge_methods_supported", "S256"))
        return "its authorization server does not list S256 in code_challenge_methods_supported, "
               "so it may ignore PKCE. An administrator who knows better can set "
               "oauth.authorizationUrl and oauth.tokenUrl";
    return NULL;
}

static void assume_endpoints(struct search *search, const char *issuer, const char *authorization,
                             const char *token, const char *registration)
{
    struct discovery *found = search->found;
    found->issuer = issuer;
    found->authorization_endpoint = authorization;
    found->token_endpoint = token;
    found->registration_endpoint = registration;
    found->revocation_endpoint = NULL;
    found->metadata = NULL;
}

static const char *no_server_metadata(struct search *search, const struct fetched *fetched)
{
    return arena_format(search->arena, "its authorization server's metadata cannot be read (%s)",
                        fetched->problem);
}

static const char *try_server(struct search *search, const char *issuer)
{
    struct arena *arena = search->arena;
    struct url url;
    if (!upstream_may_use(search->context, issuer) || !url_parse(arena, issuer, &url) || url.query)
        return arena_format(arena, "its authorization server \"%s\" is not an https URL",
                            upstream_quote(arena, issuer));
    const char *origin = url_origin(arena, &url);
    const char *path = without_final_slash(arena, url.path);
    const char *urls[] = {arena_format(arena, "%s" OAUTH_METADATA "%s", origin, path),
                          arena_format(arena, "%s" OPENID_METADATA "%s", origin, path),
                          arena_format(arena, "%s%s" OPENID_METADATA, origin, path)};
    struct fetched fetched = fetch_first(search, urls, *path ? 3 : 2);
    if (!fetched.problem)
        return read_server_metadata(search, issuer, fetched.json);
    if (search->servers || upstream_is_down(&fetched) || *path ||
        !url_same_server(&url, &search->url))
        return no_server_metadata(search, &fetched);
    if (!search->demands_token)
        return "it asks for no login, and has no OAuth metadata; check its \"url\"";
    /* MCP 2025-03-26, Fallbacks for Servers without Metadata Discovery. It required PKCE. */
    assume_endpoints(search, issuer, arena_format(arena, "%s/authorize", origin),
                     arena_format(arena, "%s/token", origin),
                     arena_format(arena, "%s/register", origin));
    return NULL;
}

static const char *choose_server(struct search *search, const char *required)
{
    const struct upstream_oauth *oauth = upstream_settings(search->context);
    if (oauth->metadata_url) {
        struct fetched fetched = fetch_first(search, &oauth->metadata_url, 1);
        return fetched.problem ? no_server_metadata(search, &fetched)
                               : read_server_metadata(search, required, fetched.json);
    }
    if (!search->servers) /* in MCP 2025-03-26, the origin is the issuer */
        return try_server(search, required ? required : url_origin(search->arena, &search->url));
    const char *problem = NULL;
    size_t tried = 0;
    for (size_t i = 0; i < json_array_size(search->servers) && tried < SERVERS_MAX; i++) {
        const char *issuer = json_string_value(json_array_get(search->servers, i));
        if (required && !issuer_is_same(issuer, required))
            continue;
        tried++;
        if (!(problem = try_server(search, issuer)))
            return NULL;
    }
    if (problem || !required)
        return problem ? problem : "its resource metadata names no authorization server";
    return arena_format(search->arena,
                        "it does not name the authorization server %s, which postern's client "
                        "belongs to. If it has moved, an administrator must set oauth.clientId and "
                        "oauth.issuer anew",
                        upstream_quote(search->arena, required));
}

/* Any server can claim the operator's token endpoint, and name its own one for revocation. */
static bool describes_given_endpoints(const struct search *search)
{
    const struct upstream_oauth *oauth = upstream_settings(search->context);
    struct url issuer;
    return text_equal(search->found->token_endpoint, oauth->token_url) &&
           (oauth->metadata_url || (url_parse(search->arena, search->found->issuer, &issuer) &&
                                    upstream_is_configured(search->context, &issuer)));
}

static void use_given_endpoints(struct search *search, bool has_discovered)
{
    const struct upstream_oauth *oauth = upstream_settings(search->context);
    struct url url;
    if (has_discovered && describes_given_endpoints(search))
        search->found->authorization_endpoint = oauth->authorization_url;
    else if (url_parse(search->arena, oauth->authorization_url, &url))
        assume_endpoints(search, oauth->issuer ? oauth->issuer : url_origin(search->arena, &url),
                         oauth->authorization_url, oauth->token_url, NULL);
}

const char *upstream_discover(struct upstream_context *context, const char *issuer,
                              struct discovery *discovery)
{
    const struct upstream_oauth *oauth = upstream_settings(context);
    struct arena *arena = context->arena;
    struct search search = {.context = context, .arena = arena, .found = discovery};
    if (!url_parse(arena, context->service->backend.url, &search.url))
        return "its url is malformed";
    /* The query stays out of it, since that may hold the operator's key. */
    const char *path = text_equal(search.url.path, "/") ? "" : search.url.path;
    *discovery = (struct discovery){0};
    discovery->resource = arena_format(arena, "%s%s", url_origin(arena, &search.url), path);

    const char *problem = read_challenge(&search);
    if (problem || (problem = read_resource_metadata(&search)))
        return problem;
    discovery->scope = scope_union(arena, search.challenge.scope, NULL);
    if (!discovery->scope)
        discovery->scope = discovery->scopes_supported;
    problem = choose_server(&search, issuer);
    if (oauth->token_url)
        use_given_endpoints(&search, !problem);
    if (oauth->registration_url)
        discovery->registration_endpoint = oauth->registration_url;
    return oauth->token_url ? NULL : problem;
}
