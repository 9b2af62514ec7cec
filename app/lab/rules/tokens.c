/* What a client does when a token expires, is refused, or does not come. */
#include "app/lab/rules/rule.h"

#define REFRESH .step = STEP_TOKEN, .grant_type = "refresh_token"

/* The first request that shows that the client has acted on the token reply `issue`. */
static const struct entry *first_use(const struct transcript *transcript, const struct entry *issue)
{
    if (transcript->profile == PROFILE_OAUTH)
        return issue;
    const char *token = entry_got(issue, "access_token");
    return token ? FIND_AFTER(issue, .bearer = token) : NULL;
}

/*
 * The client got a short-lived token in the reply `issue`, and was not seen to refresh it. That is
 * a fault only if it had more to do: it logged in again, gave up, or was refused.
 */
static struct rule_outcome judge_missing_refresh(const struct transcript *transcript,
                                                 const struct entry *issue)
{
    const struct entry *refresh = FIND_AFTER(issue, REFRESH);
    const struct entry *login = FIND_AFTER(issue, .step = STEP_AUTHORIZE);
    const struct entry *refusal = FIND_AFTER(issue, .is_call = true, .status = 401);
    if (FIND_AFTER(issue, .step = STEP_CONTROL))
        return undecided("a control may have ended the token before it was to be refreshed");
    if (refresh && entry_is_setback(refresh))
        return failed("its refresh was refused; the reply says why", issue, refresh);
    if (login && !precedes(refresh, login))
        return failed("it sent the user to log in again instead of refreshing", issue, login);
    if (!refresh && !refusal &&
        (!transcript->ending.status || transcript->profile == PROFILE_OAUTH))
        return not_exercised("the client had no more use for a token once this one had expired");
    return must_tolerate(transcript, issue, NULL, "it did not refresh and use the new token");
}

static struct rule_outcome check_refreshes(const struct transcript *transcript)
{
    const struct entry *issue = FIND(transcript, .is = entry_got_token);
    const struct entry *refresh = FIND(transcript, REFRESH, .is = entry_got_token);
    const struct entry *use = served_after(refresh);
    if (use && !precedes(FIND_AFTER(issue, .step = STEP_AUTHORIZE), use))
        return passed("it refreshed, and went on with the new token", refresh, use);
    if (!issue)
        return not_exercised("the client got no token");
    if (!entry_got(issue, "refresh_token"))
        return undecided("the client was given no refresh token");
    return judge_missing_refresh(transcript, issue);
}

/* Refreshes may race, so the old token is stale only once the client has acted on the reply. */
static struct rule_outcome check_replaced(const struct transcript *transcript)
{
    struct rule_outcome outcome = not_exercised("the client did not refresh twice");
    EACH (refresh, transcript, REFRESH, .is = entry_got_token) {
        const struct entry *stale =
            FIND_AFTER(first_use(transcript, refresh),
                       .sent = {"refresh_token", entry_sent(refresh, "refresh_token")});
        const struct entry *next =
            FIND_AFTER(refresh, .sent = {"refresh_token", entry_got(refresh, "refresh_token")});
        if (stale)
            return failed("it sent a refresh token that had been replaced", refresh, stale);
        if (next && outcome.result != RESULT_PASS)
            outcome = passed("it used the new refresh token", refresh, next);
    }
    return outcome;
}

static struct rule_outcome check_kept(const struct transcript *transcript)
{
    const struct entry *refresh = FIND(transcript, .fault = FAULT_REFRESH_NOT_ROTATED);
    if (!refresh)
        return not_exercised("the client did not refresh");
    const struct entry *again =
        FIND_AFTER(first_use(transcript, refresh),
                   .sent = {"refresh_token", entry_sent(refresh, "refresh_token")});
    if (again)
        return passed("it used the same refresh token again", refresh, again);
    /* This client had shown that it refreshes, so an error now means that it no longer could. */
    if (transcript->profile == PROFILE_OAUTH && transcript->ending.status)
        return must_continue(transcript, refresh, NULL, "it did not use its refresh token again");
    return judge_missing_refresh(transcript, refresh);
}

/* An MCP client is to recover by itself. OAuth alone also lets a client stop with the error. */
static struct rule_outcome must_recover(const struct transcript *transcript,
                                        const struct entry *setback, const struct entry *recovery,
                                        const char *otherwise)
{
    if (recovery || transcript->profile == PROFILE_MCP)
        return must_continue(transcript, setback, recovery, otherwise);
    struct rule_outcome stop = must_stop(transcript, setback, NULL, NULL);
    return stop.result == RESULT_PASS
               ? undecided("the client stopped with an error, which OAuth alone allows")
               : stop;
}

static struct rule_outcome check_lost_reply(const struct transcript *transcript)
{
    const struct entry *lost = FIND(transcript, .fault = FAULT_REFRESH_LOST);
    return must_recover(transcript, lost, served_after(entry_next(lost)),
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
    return must_recover(transcript, refusal, FIND_AFTER(refusal, .is = is_accepted_login),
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
    const struct entry *registration = FIND_AFTER(refusal, .step = STEP_REGISTER);
    return must_recover(transcript, refusal, FIND_AFTER(registration, .is = is_accepted_login),
                        "it did not register anew and begin a login");
}

static struct rule_outcome check_error_reported(const struct transcript *transcript)
{
    const struct entry *failure = FIND(transcript, .fault = FAULT_TOKEN_500);
    if (!failure)
        failure = FIND(transcript, .fault = FAULT_TOKEN_HTML);
    const struct entry *use = FIND_AFTER(failure, .has_bearer = true);
    bool is_made_up =
        use && !use->token_origin && FIND_IN_ANY_RUN(transcript, .bearer = use->bearer) == use;
    return must_fail(transcript, failure, is_made_up ? use : NULL,
                     "it presented a new token, although it got none");
}

static struct rule_outcome check_revocation(const struct transcript *transcript)
{
    const struct entry *revocation = FIND(transcript, .fault = FAULT_REVOKE);
    const struct entry *login =
        FIND_AFTER(revocation, .grant_type = "authorization_code", .is = entry_got_token);
    const struct entry *again = needless_login_after(login);
    if (again)
        return failed("it logged in more than once after one revocation", login, again);
    return must_continue(transcript, revocation, served_after(login),
                         "it did not log in again and carry on");
}

const struct rule rules_tokens[] = {
    {"refreshes", SHOULD, .check = check_refreshes, RFC("6749", "1.5"),
     "When the access token expires or is refused, use the refresh token before you trouble the "
     "user.",
     .applies_to = ALL_CLIENTS},
    {"refresh-token-replaced", MUST, .check = check_replaced, RFC("6749", "6"),
     "Store the refresh token of every reply in place of the old one, whose reuse revokes the "
     "grant.",
     .applies_to = ALL_CLIENTS},
    {"refresh-token-kept", SHOULD, .check = check_kept, RFC("6749", "6"),
     "Keep your refresh token when a reply has no new one.", .applies_to = ALL_CLIENTS},
    {"lost-reply-recovered", SHOULD, .check = check_lost_reply, RFC("6749", "6"),
     "When a refresh gets no reply, repeat it once or log in again.", .applies_to = ALL_CLIENTS},
    {"invalid-grant-clears-tokens", SHOULD, .check = check_invalid_grant, RFC("6749", "5.2"),
     "On invalid_grant, forget the tokens, keep the client id, and log in again.",
     .applies_to = ALL_CLIENTS},
    {"invalid-client-clears-all", SHOULD, .check = check_invalid_client, RFC("6749", "5.2"),
     "On invalid_client or unauthorized_client, forget the tokens and the registration, and "
     "register anew.",
     .applies_to = ALL_CLIENTS},
    {"token-error-reported", SHOULD, .check = check_error_reported, RFC("6749", "5.1"),
     "Fail with an error unless the token reply is a 200 with JSON that has an access_token.",
     .applies_to = ALL_CLIENTS},
    {"revocation-recovered", SHOULD, .check = check_revocation, RFC("6750", "3.1"),
     "When a token is refused and cannot be refreshed, log in again, once, and repeat the "
     "request.",
     .applies_to = MCP_CLIENTS},
    {0},
};
