#include "upstream/client.h"

#include "core/base/json.h"
#include "core/crypto/random.h"
#include "core/policy/issuer.h"
#include "store/vault/upstream_clients.h"
#include "upstream/challenge.h"
#include "upstream/token.h"

#define METHODS "token_endpoint_auth_methods_supported"
#define CONFIRMED_SECONDS 600

static json_t *client_metadata(struct arena *arena, const struct policy *policy, const char *method)
{
    const char *type = url_host_is_loopback(policy->public_url.host) ? "native" : "web";
    json_t *metadata =
        json_pack("{ss+ s[s+] s[ss] s[s] ss ss}", "client_name", "postern at ",
                  policy->public_url.host, "redirect_uris", policy->issuer, CONNECT_CALLBACK_PATH,
                  "grant_types", "authorization_code", "refresh_token", "response_types", "code",
                  "application_type", type, "token_endpoint_auth_method", method);
    return arena_json(arena, memory_check(metadata));
}

static const char *document_url(struct arena *arena, const struct policy *policy)
{
    return arena_format(arena, "%s" OAUTH_CLIENT_PATH, policy->issuer);
}

json_t *upstream_client_document(struct arena *arena, const struct policy *policy)
{
    json_t *document = client_metadata(arena, policy, AUTH_NONE);
    json_object_set_new(document, "client_id", json_string(document_url(arena, policy)));
    json_object_set_new(document, "client_uri", json_string(policy->issuer));
    return document;
}

/* A document's URL must be https, and a remote server cannot fetch one from our loopback. */
static bool can_use_document(const struct upstream_context *context,
                             const struct discovery *discovery)
{
    struct url server;
    return discovery_says(discovery, "client_id_metadata_document_supported") &&
           context->policy->https && !upstream_settings(context)->registers &&
           url_parse(context->arena, discovery->token_endpoint, &server) &&
           (!url_host_is_loopback(context->policy->public_url.host) ||
            url_host_is_loopback(server.host));
}

enum client_source upstream_client_source(const struct upstream_context *context,
                                          const struct discovery *discovery)
{
    if (upstream_settings(context)->client_id)
        return CLIENT_GIVEN;
    bool needs_secret = json_object_get(discovery->metadata, METHODS) &&
                        !discovery_lists(discovery, METHODS, AUTH_NONE);
    if (can_use_document(context, discovery) && !(needs_secret && discovery->registration_endpoint))
        return CLIENT_OF_DOCUMENT;
    return discovery->registration_endpoint ? CLIENT_BY_REGISTRATION : CLIENT_NONE;
}

const char *upstream_client_missing(const struct upstream_context *context)
{
    return arena_format(context->arena,
                        "its authorization server lets no client register. An administrator must "
                        "add one there, with the redirect URI %s, and set oauth.clientId",
                        upstream_redirect_uri(context));
}

/*
 * The URL of a metadata document is the same client at every server. With the operator's own
 * endpoints, the upstream has no say in where the client goes.
 */
static bool is_tied_to_first_issuer(const struct upstream_oauth *oauth)
{
    return oauth->client_id && !oauth->issuer && !oauth->token_url &&
           (oauth->client_secret || !slice_starts_with(slice_of(oauth->client_id), "https://"));
}

const char *upstream_client_issuer(const struct upstream_context *context, const char **issuer)
{
    const struct upstream_oauth *oauth = upstream_settings(context);
    struct upstream_client_row row;
    *issuer = oauth->issuer;
    if (!context->vault || !is_tied_to_first_issuer(oauth))
        return NULL;
    enum store_result result =
        store_find_upstream_client(context->vault, context->arena, context->service, &row);
    if (result == STORE_OK && text_equal(row.client_id, oauth->client_id))
        *issuer = row.issuer;
    return store_is_unavailable(result) ? "postern's database does not answer" : NULL;
}

void upstream_client_update(const struct upstream_context *context, struct upstream_login *login)
{
    const struct upstream_oauth *oauth = upstream_settings(context);
    struct upstream_client *client = &login->client;
    const char *issuer;
    if (client->is_registered || !client->secret || !oauth->client_secret ||
        !text_equal(client->id, oauth->client_id) || upstream_client_issuer(context, &issuer))
        return;
    if (oauth->token_url ? text_equal(login->token_endpoint, oauth->token_url)
                         : issuer && issuer_is_same(login->issuer, issuer))
        client->secret = oauth->client_secret;
}

static const char *save_client(const struct upstream_context *context, const char *issuer,
                               const char *id, struct slice registration)
{
    struct upstream_client_row row = {issuer, id, upstream_redirect_uri(context), registration, 0};
    return store_save_upstream_client(context->vault, context->service, &row) == STORE_OK
               ? NULL
               : "postern's database cannot be written just now";
}

/* The client is tied to the first issuer that it is used with, before that one sees the secret. */
static const char *use_given(const struct upstream_context *context,
                             const struct discovery *discovery, struct upstream_client *client)
{
    const struct upstream_oauth *oauth = upstream_settings(context);
    bool wants_post = discovery_lists(discovery, METHODS, AUTH_POST) &&
                      !discovery_lists(discovery, METHODS, AUTH_BASIC);
    *client = (struct upstream_client){oauth->client_id, oauth->client_secret, AUTH_NONE, false};
    if (oauth->client_secret)
        client->method = wants_post ? AUTH_POST : AUTH_BASIC;
    if (oauth->auth_method)
        client->method = oauth->auth_method;
    return save_client(context, discovery->issuer, client->id, SLICE_ABSENT);
}

/* postern can keep a secret, so it asks for one. With no list, RFC 8414 §2 means Basic. */
static const char *method_to_register(const struct discovery *discovery)
{
    if (discovery_lists(discovery, METHODS, AUTH_POST))
        return AUTH_POST;
    bool is_public = discovery_lists(discovery, METHODS, AUTH_NONE) &&
                     !discovery_lists(discovery, METHODS, AUTH_BASIC);
    return is_public ? AUTH_NONE : AUTH_BASIC;
}

static struct fetched post_registration(struct upstream_context *context, const char *url,
                                        const json_t *metadata)
{
    const char *body = json_text(context->arena, metadata, JSON_COMPACT);
    struct fetch_request post = {.url = url, .form = body, .content_type = "application/json"};
    return upstream_fetch(context, post);
}

/* Some servers let a client ask only for the scopes that it registered, and some refuse any. */
static struct fetched request_registration(struct upstream_context *context,
                                           const struct discovery *discovery, const char *scope)
{
    json_t *metadata =
        client_metadata(context->arena, context->policy, method_to_register(discovery));
    if (json_object_get(discovery->metadata, "grant_types_supported") &&
        !discovery_lists(discovery, "grant_types_supported", "refresh_token"))
        json_array_remove(json_object_get(metadata, "grant_types"), 1);
    scope = scope_union(context->arena, scope, discovery->scopes_supported);
    if (scope)
        json_object_set_new(metadata, "scope", json_string(scope));
    struct fetched fetched = post_registration(context, discovery->registration_endpoint, metadata);
    if (fetched.status / 100 == 4 && !upstream_is_down(&fetched) &&
        json_object_del(metadata, "scope") == 0)
        fetched = post_registration(context, discovery->registration_endpoint, metadata);
    return fetched;
}

/* RFC 7591 §3.2.1: the server may have replaced what was asked for. */
static const char *read_registration(struct arena *arena, const json_t *reply, const char *asked,
                                     struct upstream_client *client)
{
    const char *secret = json_member_text(reply, "client_secret");
    const char *method = json_member_text(reply, "token_endpoint_auth_method");
    bool has_secret = secret && *secret;
    if (!method)
        method = has_secret ? asked : AUTH_NONE;
    bool is_public = text_equal(method, AUTH_NONE);
    *client = (struct upstream_client){json_member_text(reply, "client_id"),
                                       is_public ? NULL : secret, method, true};
    if (!client->id || !*client->id)
        return "its authorization server registered postern, but sent no client_id";
    if (is_public ||
        (has_secret && (text_equal(method, AUTH_BASIC) || text_equal(method, AUTH_POST))))
        return NULL;
    return arena_format(arena,
                        "its authorization server registered postern for %s, which postern cannot "
                        "use with what it was given",
                        upstream_quote(arena, method));
}

static const char *register_client(struct upstream_context *context,
                                   const struct discovery *discovery, struct upstream_login *login)
{
    struct arena *arena = context->arena;
    struct fetched fetched = request_registration(context, discovery, login->scope);
    const char *code = json_member_text(fetched.json, "error");
    if (fetched.problem)
        return arena_format(
            arena, "its authorization server did not register postern (%s)",
            code ? upstream_quote_error(arena, code,
                                        json_member_text(fetched.json, "error_description"))
                 : fetched.problem);
    const char *problem =
        read_registration(arena, fetched.json, method_to_register(discovery), &login->client);
    if (problem)
        return problem;
    double expiry = json_number_value(json_object_get(fetched.json, "client_secret_expires_at"));
    struct upstream_login kept = {.issuer = discovery->issuer, .client = login->client};
    kept.expires_at_ms = expiry > 0 && expiry < 1e12 ? (int64_t)expiry * 1000 : 0;
    return save_client(context, kept.issuer, kept.client.id, upstream_login_write(arena, &kept));
}

/*
 * A server that has forgotten a client shows the user an error, and never sends them back. So it
 * is asked beforehand, with a code that it cannot know: it checks the client first.
 */
static bool is_forgotten(struct upstream_context *context, struct upstream_login trial)
{
    return upstream_redeem(context, &trial, random_secret(context->arena, "")).result ==
           TOKEN_INVALID_CLIENT;
}

static bool use_registered(struct upstream_context *context, bool is_in_doubt,
                           struct upstream_login *login)
{
    struct upstream_client_row row;
    struct upstream_login kept;
    if (store_find_upstream_client(context->vault, context->arena, context->service, &row) !=
            STORE_OK ||
        !upstream_login_read(context->arena, row.registration, &kept) ||
        !text_equal(kept.issuer, login->issuer) ||
        !text_equal(row.redirect_uri, upstream_redirect_uri(context)) ||
        (kept.expires_at_ms && kept.expires_at_ms <= clock_milliseconds(context->clock)))
        return false;
    login->client = kept.client;
    is_in_doubt |= clock_seconds(context->clock) > row.confirmed_at + CONFIRMED_SECONDS;
    return !is_in_doubt || !is_forgotten(context, *login);
}

const char *upstream_client_choose(struct upstream_context *context,
                                   const struct discovery *discovery, bool is_in_doubt,
                                   struct upstream_login *login)
{
    switch (upstream_client_source(context, discovery)) {
    case CLIENT_GIVEN:
        return use_given(context, discovery, &login->client);
    case CLIENT_OF_DOCUMENT:
        login->client.id = document_url(context->arena, context->policy);
        login->client.method = AUTH_NONE;
        return NULL;
    case CLIENT_BY_REGISTRATION:
        return use_registered(context, is_in_doubt, login)
                   ? NULL
                   : register_client(context, discovery, login);
    default:
        return upstream_client_missing(context);
    }
}

void upstream_client_forget(const struct upstream_context *context,
                            const struct upstream_client *client)
{
    if (client->is_registered)
        store_forget_upstream_client(context->vault->store, context->service->name, client->id);
}
