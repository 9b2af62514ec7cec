#include "upstream/token.h"

#include "core/base/json.h"
#include "upstream/challenge.h"
#include "web/form.h"

#include <string.h>

#define TOKEN_BYTES_MAX 16384
#define LIFETIME_SECONDS_MAX 315360000
#define EARLY_MS_MAX 30000 /* a token is refreshed this long before it expires, or after 90% */
#define QUICK_FAILURE_MS 3000

const char *upstream_redirect_uri(const struct upstream_context *context)
{
    return arena_format(context->arena, "%s" CONNECT_CALLBACK_PATH, context->policy->issuer);
}

/* Adds the client's authentication to `form`, which it wipes. */
static struct fetch_request authenticated(const struct upstream_context *context,
                                          const struct upstream_login *login, const char *url,
                                          struct buffer *form)
{
    struct upstream_client client = login->client;
    struct fetch_request post = {.url = url};
    if (text_equal(client.method, AUTH_BASIC)) {
        post.authorization = fetch_basic_credentials(context->arena, client.id, client.secret);
    } else {
        form_append_to_url(form, "client_id", client.id);
        form_append_to_url(form, "client_secret", client.secret);
    }
    post.form = arena_text(context->arena, slice_after(buffer_slice(form), strlen("?")));
    buffer_wipe(form);
    return post;
}

/* The codes after RFC 6749's own are those that GitHub, Slack and Entra ID send instead. */
#define GRANT_ERRORS "invalid_grant bad_refresh_token invalid_refresh_token interaction_required"
#define CLIENT_ERRORS                                                                              \
    "invalid_client unauthorized_client incorrect_client_credentials bad_client_secret"

/*
 * RFC 6749 §5.2, though some servers send an error with 200. Only the code is reported, since a
 * description may quote the request.
 */
static struct token_reply read_refusal(struct arena *arena, const struct fetched *fetched)
{
    const char *code = json_member_text(fetched->json, "error");
    struct token_reply reply = {TOKEN_DOWN, fetched->problem};
    if (!code)
        return reply;
    reply.problem =
        arena_format(arena, "its authorization server answered %.40s", upstream_quote(arena, code));
    if (upstream_is_down(fetched) || text_equal(code, "temporarily_unavailable") ||
        text_equal(code, "server_error"))
        reply.result = TOKEN_DOWN;
    else if (strings_contain(strings_split(arena, GRANT_ERRORS), code))
        reply.result = TOKEN_INVALID_GRANT;
    else if (strings_contain(strings_split(arena, CLIENT_ERRORS), code))
        reply.result = TOKEN_INVALID_CLIENT;
    else
        reply.result = TOKEN_REFUSED;
    return reply;
}

/* It goes into a header. */
static bool is_token(const char *text)
{
    size_t length = 0;
    while (text && text[length] > ' ' && text[length] <= '~')
        length++;
    return length > 0 && length <= TOKEN_BYTES_MAX && !text[length];
}

/* Slack calls its bearer tokens "user". */
static bool is_bearer(const char *type)
{
    return !type || slice_is_caseless(slice_of(type), "Bearer") || text_equal(type, "user");
}

/* 0 if none is stated. Some servers write the number as a string. */
static int64_t lifetime_ms(const json_t *expires_in)
{
    int64_t written = 0;
    double seconds = json_number_value(expires_in);
    if (slice_to_integer(slice_of(json_string_value(expires_in)), &written))
        seconds = (double)written;
    return seconds > 0 && seconds <= LIFETIME_SECONDS_MAX ? (int64_t)(seconds * 1000) : 0;
}

/* RFC 6749 §5.1 and §6: what a reply leaves out stays as it was. */
static struct token_reply read_tokens(const struct upstream_context *context,
                                      const struct fetched *fetched, struct upstream_login *login)
{
    const json_t *reply = fetched->json;
    if (fetched->problem || json_member_text(reply, "error"))
        return read_refusal(context->arena, fetched);
    const char *access_token = json_member_text(reply, "access_token");
    const char *refresh_token = json_member_text(reply, "refresh_token");
    const char *type = json_member_text(reply, "token_type");
    const char *granted = scope_union(context->arena, json_member_text(reply, "scope"), NULL);
    if (!is_token(access_token) || (refresh_token && strlen(refresh_token) > TOKEN_BYTES_MAX) ||
        !is_bearer(type))
        return (struct token_reply){TOKEN_DOWN, "its authorization server sent no bearer token"};
    login->access_token = access_token;
    if (refresh_token && *refresh_token)
        login->refresh_token = refresh_token;
    if (granted)
        login->granted = granted;
    int64_t lifetime = lifetime_ms(json_object_get(reply, "expires_in"));
    login->expires_at_ms = lifetime ? clock_milliseconds(context->clock) + lifetime : 0;
    login->refresh_at_ms =
        login->expires_at_ms - (lifetime / 10 < EARLY_MS_MAX ? lifetime / 10 : EARLY_MS_MAX);
    return (struct token_reply){TOKEN_OK, NULL};
}

static struct fetch_request token_request(const struct upstream_context *context,
                                          const struct upstream_login *login, struct buffer *form)
{
    form_append_to_url(form, "resource", login->resource);
    struct fetch_request post = authenticated(context, login, login->token_endpoint, form);
    post.timeout_ms = TOKEN_TIMEOUT_MS;
    return post;
}

struct token_reply upstream_redeem(struct upstream_context *context, struct upstream_login *login,
                                   const char *code)
{
    struct buffer form = {0};
    form_append_to_url(&form, "grant_type", "authorization_code");
    form_append_to_url(&form, "code", code);
    form_append_to_url(&form, "redirect_uri", upstream_redirect_uri(context));
    form_append_to_url(&form, "code_verifier", login->verifier);
    struct fetched fetched = upstream_fetch(context, token_request(context, login, &form));
    login->granted = login->scope;
    return read_tokens(context, &fetched, login);
}

struct token_reply upstream_refresh(struct upstream_context *context, struct upstream_login *login)
{
    struct buffer form = {0};
    form_append_to_url(&form, "grant_type", "refresh_token");
    form_append_to_url(&form, "refresh_token", login->refresh_token);
    struct fetch_request post = token_request(context, login, &form);
    int64_t started_ms = clock_monotonic_ms();
    struct fetched fetched = upstream_fetch(context, post);
    /* If only the reply was lost, a server that rotates accepts the old token for a moment. */
    if (fetched.status == 0 && !fetched.no_route &&
        clock_monotonic_ms() < started_ms + QUICK_FAILURE_MS)
        fetched = upstream_fetch(context, post);
    return read_tokens(context, &fetched, login);
}

static struct token_reply revoke_one(struct upstream_context *context,
                                     const struct upstream_login *login, const char *token,
                                     const char *hint)
{
    struct buffer form = {0};
    form_append_to_url(&form, "token", token);
    form_append_to_url(&form, "token_type_hint", hint);
    struct fetched fetched =
        upstream_fetch(context, authenticated(context, login, login->revocation_endpoint, &form));
    if (fetched.status / 100 == 2)
        return (struct token_reply){TOKEN_OK, NULL};
    struct token_reply reply = read_refusal(context->arena, &fetched);
    reply.result = upstream_is_down(&fetched) ? TOKEN_DOWN : TOKEN_REFUSED;
    return reply;
}

struct token_reply upstream_revoke(struct upstream_context *context,
                                   const struct upstream_login *login)
{
    if (!login->refresh_token)
        return revoke_one(context, login, login->access_token, "access_token");
    struct token_reply reply = revoke_one(context, login, login->refresh_token, "refresh_token");
    /* By RFC 7009 §2.1 a server need not end it with the other, nor be able to revoke it at all. */
    if (reply.result != TOKEN_DOWN)
        revoke_one(context, login, login->access_token, "access_token");
    return reply;
}
