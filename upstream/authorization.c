#include "upstream/authorization.h"

#include "core/base/encoding.h"
#include "core/crypto/random.h"
#include "store/vault/upstream_logins.h"
#include "upstream/challenge.h"
#include "upstream/client.h"
#include "upstream/token.h"

#define OFFLINE_ACCESS "offline_access"

/* MCP, Scope Selection Strategy and Step-Up Authorization Flow. */
static const char *choose_scope(const struct upstream_context *context, const char *user_id,
                                const struct discovery *discovery, const char *wanted)
{
    struct arena *arena = context->arena;
    struct strings given = upstream_settings(context)->scopes;
    const char *scope = given.count ? strings_join(arena, given, " ") : discovery->scope;
    struct upstream_login former;
    struct connection_value row;
    if (upstream_login_find(context, user_id, &former, &row) == STORE_OK &&
        text_equal(former.issuer, discovery->issuer))
        scope = scope_union(arena, scope_union(arena, scope, former.scope), wanted);
    /* Alone, it would take the place of the server's default scopes. */
    bool adds_offline = scope && discovery_lists(discovery, "scopes_supported", OFFLINE_ACCESS);
    return scope_union(arena, scope, adds_offline ? OFFLINE_ACCESS : NULL);
}

static const char *request_url(const struct upstream_context *context,
                               const struct discovery *discovery, const char *state,
                               const struct upstream_login *attempt)
{
    struct arena *arena = context->arena;
    struct digest challenge = digest_of(slice_of(attempt->verifier));
    struct buffer url = {0};
    buffer_append_text(&url, discovery->authorization_endpoint);
    form_append_to_url(&url, "response_type", "code");
    form_append_to_url(&url, "client_id", attempt->client.id);
    form_append_to_url(&url, "redirect_uri", upstream_redirect_uri(context));
    form_append_to_url(&url, "scope", attempt->scope);
    form_append_to_url(&url, "state", state);
    form_append_to_url(&url, "code_challenge", base64url_text(arena, digest_slice(&challenge)));
    form_append_to_url(&url, "code_challenge_method", "S256");
    form_append_to_url(&url, "resource", attempt->resource);
    form_append_to_url(&url, "audience", upstream_settings(context)->audience);
    /*
     * OpenID Connect Core §11. Entra ID, whose endpoints the operator has to give, would ask for
     * an administrator's approval at every login.
     */
    if (discovery->metadata &&
        strings_contain(strings_split(arena, attempt->scope), OFFLINE_ACCESS))
        form_append_to_url(&url, "prompt", "consent");
    const char *text = arena_text(arena, buffer_slice(&url));
    buffer_wipe(&url);
    return text;
}

static const char *origin_of_upstream(const struct upstream_context *context)
{
    struct url url;
    return url_parse(context->arena, context->service->backend.url, &url)
               ? url_origin(context->arena, &url)
               : NULL;
}

const char *upstream_authorization_begin(struct upstream_context *context, const char *user_id,
                                         const char *state, struct upstream_login *attempt,
                                         const char **url)
{
    struct discovery discovery;
    const char *issuer;
    const char *problem = upstream_client_issuer(context, &issuer);
    if (problem || (problem = upstream_discover(context, issuer, &discovery)))
        return problem;
    struct connection connection = connection_of(user_id, context->service);
    struct upstream_history history = {0};
    store_find_upstream_history(context->vault->store, context->arena, &connection, &history);
    *attempt = (struct upstream_login){
        .url = origin_of_upstream(context),
        .issuer = discovery.issuer,
        .resource = discovery.resource,
        .token_endpoint = discovery.token_endpoint,
        .scope = choose_scope(context, user_id, &discovery, history.wanted_scope),
        .verifier = random_secret(context->arena, ""),
        .expects_iss = discovery_says(&discovery, "authorization_response_iss_parameter_supported"),
    };
    if (upstream_may_use(context, discovery.revocation_endpoint))
        attempt->revocation_endpoint = discovery.revocation_endpoint;
    problem = upstream_client_choose(context, &discovery, history.has_open_attempt, attempt);
    if (!problem)
        *url = request_url(context, &discovery, state, attempt);
    return problem;
}

/* RFC 9207 §2.4: the issuer comes first, since even an error may be somebody else's. */
static const char *check_response(const struct upstream_context *context, const struct form *form,
                                  const struct upstream_login *attempt)
{
    const char *issuer = form_value(form, "iss");
    const char *error = form_value(form, "error");
    if (form_repeated(form, NULL))
        return "the response repeats a parameter";
    if ((issuer || attempt->expects_iss) && !text_equal(issuer, attempt->issuer))
        return arena_format(context->arena, "the response does not name %s as its iss",
                            upstream_quote(context->arena, attempt->issuer));
    if (!error)
        return form_value(form, "code") ? NULL : "the response has no code";
    /* The next registration names the scopes that are needed by then. */
    if (text_equal(error, "invalid_scope") || text_equal(error, "unauthorized_client") ||
        text_equal(error, "invalid_client"))
        upstream_client_forget(context, &attempt->client);
    return arena_format(
        context->arena, "its authorization server answered %s",
        upstream_quote_error(context->arena, error, form_value(form, "error_description")));
}

static const char *redeem(struct upstream_context *context, const char *code,
                          struct upstream_login *login)
{
    struct token_reply reply = upstream_redeem(context, login, code);
    if (reply.result != TOKEN_INVALID_CLIENT)
        return reply.problem;
    upstream_client_forget(context, &login->client);
    return arena_format(context->arena, "%s; %s", reply.problem,
                        text_equal(login->client.id, upstream_settings(context)->client_id)
                            ? "an administrator must check oauth.clientId, oauth.clientSecret and "
                              "oauth.tokenEndpointAuthMethod"
                            : "try again");
}

const char *upstream_authorization_finish(struct upstream_context *context, const char *user_id,
                                          const char *user_name, const struct form *response,
                                          struct upstream_login *attempt)
{
    struct upstream_login login = *attempt;
    const char *problem = check_response(context, response, attempt);
    if (problem || (problem = redeem(context, form_value(response, "code"), &login)))
        return problem;
    login.verifier = login.next = login.with = NULL;
    struct connection connection = connection_of(user_id, context->service);
    struct connection_value value = {.value = upstream_login_write(context->arena, &login)};
    if (store_connection_put(context->vault, &connection, &value, 1, user_name) == STORE_OK) {
        store_note_upstream_login(context->vault->store, &connection, login.client.id);
        return NULL;
    }
    if (login.revocation_endpoint)
        upstream_revoke(context, &login);
    return "postern could not store the login";
}
