/* What every grant type does once its checks have passed: store the tokens, and then send them. */
#include "authz/client/client_proof.h"
#include "authz/refresh_token.h"
#include "authz/token/token.h"
#include "core/json/write.h"
#include "web/dpop.h"

struct pending_tokens {
    struct minted minted;
    const char *what;
    const struct issue *issue;
};

static struct oauth_error check_outcome(struct arena *arena, enum issue_outcome outcome,
                                        const char *what)
{
    switch (outcome) {
    case ISSUE_DONE:
        return OAUTH_OK;
    case ISSUE_GONE:
        return invalid_grant(arena_format(arena, "%s has expired or was revoked", what));
    case ISSUE_EXPIRED:
        return invalid_grant(arena_format(arena, "%s has expired", what));
    case ISSUE_REPLAYED:
        return invalid_grant(
            arena_format(arena, "%s was used before, so its grant is now revoked", what));
    case ISSUE_SPENT:
        return invalid_grant(arena_format(arena, "%s was used before", what));
    case ISSUE_SCOPE_CHANGED:
        return temporarily_unavailable("the user has just changed the grant's scopes");
    case ISSUE_KEY_DROPPED:
        return temporarily_unavailable("the signing key has just been dropped");
    case ISSUE_WRONG_KEY:
        return invalid_grant(
            arena_format(arena, "%s needs a DPoP proof of the key that it is bound to", what));
    case ISSUE_PROOF_REPLAYED:
        return client_proof_refuse(arena, DPOP_REPLAYED);
    case ISSUE_TOO_MANY_PROOFS:
        return temporarily_unavailable(DPOP_NO_ROOM);
    case ISSUE_UNAVAILABLE:
        break;
    }
    return oauth_store_unavailable();
}

/* OAuth 2.1 §3.2.3. */
static void send_tokens(const struct client_request *request, const struct minted *minted)
{
    const struct new_tokens *record = &minted->record;
    struct buffer *body = &request->response->body;
    http_send(request->response, 200, "application/json", SLICE_ABSENT);
    write_object(body, NULL);
    write_text(body, "access_token", minted->access_token);
    write_text(body, "token_type", record->dpop_jkt ? "DPoP" : "Bearer");
    write_integer(body, "expires_in", record->access_expires_at - record->issued_at);
    write_text(body, "scope", record->scope);
    write_text(body, "resource", minted->resource);
    write_text(body, "refresh_token", minted->refresh_token);
    write_object_end(body);
}

/* In its grace period a retired token yields the current one, which may be far down its chain. */
static struct oauth_error send_with_later_token(const struct client_request *request,
                                                struct minted *minted, const struct digest *current)
{
    if (http_move_to_lane(request->http, request->response, LANE_TOKEN))
        return OAUTH_OK;
    minted->refresh_token =
        refresh_token_seek(request->authz->sealer, request->arena, minted->refresh_token, current);
    if (!minted->refresh_token)
        return invalid_grant("the refresh token is too far behind the current one");
    send_tokens(request, minted);
    return OAUTH_OK;
}

static struct oauth_error send_if_stored(const struct client_request *request, void *context)
{
    struct pending_tokens *pending = context;
    struct oauth_error error =
        check_outcome(request->arena, store_issue_outcome(pending->issue), pending->what);
    if (error.code)
        return error;
    const struct digest *later = store_later_refresh_token(pending->issue);
    if (later)
        return send_with_later_token(request, &pending->minted, later);
    send_tokens(request, &pending->minted);
    return OAUTH_OK;
}

struct oauth_error token_issue(const struct client_request *request, enum token_source source,
                               const struct minted *minted, const char *what)
{
    struct pending_tokens *pending = arena_new(request->arena, sizeof *pending);
    *pending = (struct pending_tokens){.minted = *minted, .what = what};
    struct waker waker = client_request_defer(request, send_if_stored, pending);
    pending->issue = store_begin_issue(request->authz->store, request->arena, source,
                                       &pending->minted.record, waker);
    return OAUTH_OK;
}
