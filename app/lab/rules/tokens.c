/* What a client does when a token expires, is refused, or does not come. */
#include "app/lab/rules/rule.h"

#define REFRESH .step = STEP_TOKEN, .grant_type = "refresh_token"

/* The first use of the access token in the reply to `issue`. */
static const struct entry *first_use(const struct entry *issue)
{
    const char *token = entry_got(issue, "access_token");
    return token ? FIND_AFTER(issue, .bearer = token) : NULL;
}

static struct rule_outcome check_refreshes(const struct transcript *transcript)
{
    const struct entry *expiry = FIND(transcript, .fault = FAULT_EXPIRE_ONCE);
    const struct entry *refresh = FIND(transcript, REFRESH, .succeeded = true);
    const struct entry *login = FIND_AFTER(expiry, .step = STEP_AUTHORIZE);
    if (first_use(refresh))
        return passed("it refreshed, and used the new token", refresh, first_use(refresh));
    if (!entry_got(FIND(transcript, .step = STEP_TOKEN, .succeeded = true), "refresh_token"))
        return not_exercised("the client was given no refresh token");
    if (login)
        return failed("it sent the user to log in again instead of refreshing", expiry, login);
    return must_continue(transcript, expiry, NULL, "it did not refresh and use the new token");
}

/* Refreshes may race, so the old token is stale only once the client has acted on the reply. */
static struct rule_outcome check_replaced(const struct transcript *transcript)
{
    const struct entry *refresh = FIND(transcript, REFRESH, .succeeded = true);
    const struct entry *stale = FIND_AFTER(
        first_use(refresh), .sent = {"refresh_token", entry_sent(refresh, "refresh_token")});
    const struct entry *next =
        FIND_AFTER(refresh, .sent = {"refresh_token", entry_got(refresh, "refresh_token")});
    if (stale)
        return failed("it sent a refresh token that had been replaced", refresh, stale);
    return next ? passed("it used the new refresh token", refresh, next)
                : not_exercised("the client did not refresh twice");
}

static struct rule_outcome check_kept(const struct transcript *transcript)
{
    const struct entry *refresh = FIND(transcript, .fault = FAULT_REFRESH_NOT_ROTATED);
    const struct entry *expiry = FIND_AFTER(refresh, .fault = FAULT_EXPIRE_TWICE);
    const struct entry *again = FIND_AFTER(
        first_use(refresh), .sent = {"refresh_token", entry_sent(refresh, "refresh_token")});
    const struct entry *login = FIND_AFTER(expiry, .step = STEP_AUTHORIZE);
    if (again)
        return passed("it used the same refresh token again", refresh, again);
    if (login)
        return failed("it lost its refresh token, and logged in again", refresh, login);
    return must_continue(transcript, expiry, NULL, "it did not use its refresh token again");
}

static struct rule_outcome check_lost_reply(const struct transcript *transcript)
{
    const struct entry *lost = FIND(transcript, .fault = FAULT_REFRESH_LOST);
    return must_continue(transcript, lost, served_after(FIND_AFTER(lost, .step = STEP_TOKEN)),
                         "it neither repeated the refresh nor logged in again");
}

/*
 * Finds a repeat of the refused request. Each request that had met a 401 by then may have set off a
 * refresh of its own, before the client could know, so that many are excused.
 */
static const struct entry *needless_repeat(const struct transcript *transcript,
                                           const struct entry *refusal, struct pattern repeat)
{
    const struct entry *latest = refusal;
    EACH (challenge, transcript, .has_bearer = true, .status = 401) {
        const struct entry *next = FIND_AFTER(challenge, .has_bearer = true, .status = 401);
        if (refusal && next && next->number < refusal->number)
            latest = entry_find(entry_next(latest), &repeat);
    }
    return entry_find(entry_next(latest), &repeat);
}

static struct rule_outcome check_invalid_grant(const struct transcript *transcript)
{
    const struct entry *refusal = FIND(transcript, REFRESH, .got = {"error", "invalid_grant"});
    const struct entry *repeat = needless_repeat(
        transcript, refusal,
        (struct pattern){.sent = {"refresh_token", entry_sent(refusal, "refresh_token")}});
    const struct entry *registration = FIND_AFTER(refusal, .step = STEP_REGISTER);
    if (repeat)
        return failed("it sent the refused refresh token again", refusal, repeat);
    if (registration)
        return failed("it threw its registration away as well", refusal, registration);
    return must_continue(transcript, refusal, FIND_AFTER(refusal, .step = STEP_AUTHORIZE),
                         "it did not begin a new login");
}

static struct rule_outcome check_invalid_client(const struct transcript *transcript)
{
    const struct entry *refusal = FIND(transcript, .fault = FAULT_REFRESH_INVALID_CLIENT);
    if (!refusal)
        refusal = FIND(transcript, .fault = FAULT_REFRESH_UNAUTHORIZED_CLIENT);
    if (!refusal)
        return not_exercised("the client did not refresh");
    const struct entry *reuse =
        FIND_AFTER(refusal, .step = STEP_AUTHORIZE, .client_id = refusal->client_id);
    if (!reuse)
        reuse = needless_repeat(
            transcript, refusal,
            (struct pattern){.sent = {"refresh_token", entry_sent(refusal, "refresh_token")}});
    if (reuse)
        return failed("it went on with the refused client or its tokens", refusal, reuse);
    return must_continue(transcript, refusal, FIND_AFTER(refusal, .step = STEP_REGISTER),
                         "it did not register anew");
}

static struct rule_outcome check_error_reported(const struct transcript *transcript)
{
    const struct entry *failure = FIND(transcript, .fault = FAULT_TOKEN_500);
    if (!failure)
        failure = FIND(transcript, .fault = FAULT_TOKEN_HTML);
    const struct entry *use = FIND_AFTER(failure, .has_bearer = true);
    bool is_made_up = use && FIND(transcript, .bearer = use->bearer) == use;
    return must_fail(transcript, failure, is_made_up ? use : NULL,
                     "it presented a new token, although it got none");
}

static struct rule_outcome check_revocation(const struct transcript *transcript)
{
    const struct entry *revocation = FIND(transcript, .fault = FAULT_REVOKE);
    const struct entry *login = FIND_AFTER(revocation, .grant_type = "authorization_code");
    const struct entry *again = FIND_AFTER(login, .step = STEP_AUTHORIZE);
    if (again)
        return failed("it logged in more than once after one revocation", login, again);
    return must_continue(transcript, revocation, served_after(login),
                         "it did not log in again and carry on");
}

const struct rule rules_tokens[] = {
    {"refreshes", SHOULD, check_refreshes, RFC("6749", "1.5"),
     "When the access token expires or is refused, use the refresh token before you trouble the "
     "user."},
    {"refresh-token-replaced", MUST, check_replaced, RFC("6749", "6"),
     "Store the refresh token of every reply in place of the old one, whose reuse revokes the "
     "grant."},
    {"refresh-token-kept", SHOULD, check_kept, RFC("6749", "6"),
     "Keep your refresh token when a reply has no new one."},
    {"lost-reply-recovered", SHOULD, check_lost_reply, RFC("6749", "6"),
     "When a refresh gets no reply, repeat it once or log in again."},
    {"invalid-grant-clears-tokens", SHOULD, check_invalid_grant, RFC("6749", "5.2"),
     "On invalid_grant, forget the tokens, keep the client id, and log in again."},
    {"invalid-client-clears-all", SHOULD, check_invalid_client, RFC("6749", "5.2"),
     "On invalid_client or unauthorized_client, forget the tokens and the registration, and "
     "register anew."},
    {"token-error-reported", SHOULD, check_error_reported, RFC("6749", "5.1"),
     "Fail with an error unless the token reply is a 200 with JSON that has an access_token."},
    {"revocation-recovered", SHOULD, check_revocation, RFC("6750", "3.1"),
     "When a token is refused and cannot be refreshed, log in again, once, and repeat the "
     "request."},
    {0},
};
