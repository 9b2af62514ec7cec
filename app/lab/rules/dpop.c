/* DPoP (RFC 9449) and pushed requests (RFC 9126), for a client that uses them. */
#include "app/lab/rules/rule.h"

#include "core/base/json.h"

static const char *claim(const struct entry *entry, const char *name)
{
    return entry ? json_member_text(entry->proof, name) : NULL;
}

static const char *nonce_given(const struct entry *entry)
{
    return entry ? json_member_text(entry->reply_headers, "DPoP-Nonce") : NULL;
}

static bool has_same_key(const struct entry *a, const struct entry *b)
{
    return text_equal(claim(a, "jkt"), claim(b, "jkt"));
}

/* An earlier request with the same key and jti, or NULL. */
static const struct entry *earlier_use(const struct transcript *transcript,
                                       const struct entry *entry)
{
    for (const struct entry *other = transcript->earliest; other != entry; other = other->next)
        if (has_same_key(other, entry) && text_equal(claim(other, "jti"), claim(entry, "jti")))
            return other;
    return NULL;
}

static bool is_goal_with_proof(const struct entry *entry)
{
    return entry->proof && entry_is_goal(entry);
}

/* What has held for every request so far may not have held for those that never came. */
static struct rule_outcome held_throughout(const struct transcript *transcript, const char *detail,
                                           const struct entry *cause, const struct entry *effect)
{
    if (!FIND(transcript, .is = is_goal_with_proof))
        return not_exercised("no request with a proof was served");
    return why_cut_short(transcript) ? not_exercised(why_cut_short(transcript))
                                     : passed(detail, cause, effect);
}

static struct rule_outcome check_valid(const struct transcript *transcript)
{
    EACH (entry, transcript, .is = entry_has_proof) {
        if (text_equal(entry_got(entry, "error"), "invalid_dpop_proof") &&
            !earlier_use(transcript, entry))
            return failed("its proof was refused; the reply says why", entry, NULL);
        if (claim(entry->token_origin, "jkt") && !has_same_key(entry->token_origin, entry))
            return failed("its proof is not of the key that the token is bound to",
                          entry->token_origin, entry);
    }
    return held_throughout(transcript, "the server accepted its proofs",
                           FIND(transcript, .is = entry_has_proof),
                           FIND(transcript, .is = is_goal_with_proof));
}

static struct rule_outcome check_fresh(const struct transcript *transcript)
{
    EACH (entry, transcript, .is = entry_has_proof) {
        if (earlier_use(transcript, entry))
            return failed("it used a jti again", earlier_use(transcript, entry), entry);
    }
    const struct entry *first = FIND(transcript, .is = entry_has_proof);
    const struct entry *second = FIND_AFTER(first, .is = entry_has_proof);
    if (!second && FIND(transcript, .is = is_goal_with_proof))
        return undecided("the client needed only one proof");
    return held_throughout(transcript, "each proof had a jti of its own", first, second);
}

static struct rule_outcome check_scheme(const struct transcript *transcript)
{
    EACH (entry, transcript, .has_bearer = true) {
        const char *header = json_member_text(entry->headers, "Authorization");
        if (text_equal(entry_got(entry->token_origin, "token_type"), "DPoP") &&
            !(entry->proof && slice_starts_with(slice_of(header), "DPoP ")))
            return failed("it sent a bound token as Bearer, or without a proof",
                          entry->token_origin, entry);
    }
    const struct entry *call = FIND(transcript, .is = is_goal_with_proof);
    return held_throughout(transcript, "the token came as DPoP, with a proof, each time",
                           call ? call->token_origin : NULL, call);
}

/* A client that authenticates may change its key. */
static struct rule_outcome check_key_kept(const struct transcript *transcript)
{
    struct rule_outcome outcome = not_exercised("the client did not refresh a bound token");
    EACH (refresh, transcript, .step = STEP_TOKEN, .grant_type = "refresh_token") {
        const struct entry *issue = FIND_IN_ANY_RUN(
            transcript, .got = {"refresh_token", entry_sent(refresh, "refresh_token")});
        if (!claim(issue, "jkt"))
            continue;
        if (!refresh->proof)
            return failed("its refresh had no proof", issue, refresh);
        if (text_equal(refresh->authentication, "none") && !has_same_key(issue, refresh))
            return failed("its refresh had a proof of another key", issue, refresh);
        if (entry_got_token(refresh) && outcome.result != RESULT_PASS)
            outcome = passed("it refreshed with a proof that the server took", issue, refresh);
    }
    return outcome;
}

static struct rule_outcome must_retry_with_nonce(const struct transcript *transcript,
                                                 enum fault fault)
{
    const struct entry *demand = FIND(transcript, .fault = fault);
    const struct entry *retry = demand;
    while (retry &&
           !(retry->step == demand->step && text_equal(claim(retry, "nonce"), nonce_given(demand))))
        retry = retry->next;
    return must_continue(transcript, demand, retry, "it did not try again with the nonce");
}

static struct rule_outcome check_token_nonce(const struct transcript *transcript)
{
    return must_retry_with_nonce(transcript, FAULT_DPOP_TOKEN_NONCE);
}

static struct rule_outcome check_resource_nonce(const struct transcript *transcript)
{
    return must_retry_with_nonce(transcript, FAULT_DPOP_RESOURCE_NONCE);
}

/* A refresh with that reply's refresh token cannot have left before the reply was read. */
static struct rule_outcome check_new_nonce(const struct transcript *transcript)
{
    const struct entry *issue = FIND(transcript, .fault = FAULT_DPOP_NEW_NONCE);
    const struct entry *refresh =
        FIND_AFTER(issue, .sent = {"refresh_token", entry_got(issue, "refresh_token")});
    if (!refresh)
        return not_exercised("the client did not refresh after it was given a new nonce");
    return text_equal(claim(refresh, "nonce"), nonce_given(issue))
               ? passed("its next proof had the new nonce", issue, refresh)
               : failed("it ignored the nonce that came with its token", issue, refresh);
}

static bool is_accepted_push(const struct entry *entry)
{
    return entry_is_push(entry) && entry_succeeded(entry);
}

static struct rule_outcome check_request_uri(const struct transcript *transcript)
{
    const struct entry *push = FIND(transcript, .is = is_accepted_push);
    const struct entry *opening = FIND_AFTER(push, .step = STEP_PUSHED_LOGIN);
    if (opening && !text_equal(entry_sent(opening, "client_id"), push->client_id))
        return failed("the authorization request lacks its client_id", push, opening);
    if (opening && !FIND(transcript, .got = {"request_uri", entry_sent(opening, "request_uri")}))
        return failed("its request_uri is not one that it was given in this run", push, opening);
    return must_continue(transcript, push, opening, "it did not send the user to its request_uri");
}

static struct rule_outcome check_push_error(const struct transcript *transcript)
{
    const struct entry *refusal = FIND(transcript, .fault = FAULT_PUSH_REFUSED);
    const struct entry *login = FIND_AFTER(refusal, .step = STEP_PUSHED_LOGIN);
    if (!login)
        login = FIND_AFTER(refusal, .fault = FAULT_PUSH_REQUIRED);
    return must_report(transcript, refusal, login, "it sent the user to log in all the same");
}

const struct rule rules_dpop[] = {
    {"dpop-proof-valid", MUST, .check = check_valid, RFC("9449", "4.2"),
     "Sign a dpop+jwt that has the public key, jti, htm, htu and iat, and with an access token "
     "ath.",
     .applies_to = ALL_CLIENTS},
    {"dpop-proof-fresh", MUST, .check = check_fresh, RFC("9449", "4.2"),
     "Make a new proof with a random jti for every request, retries included.",
     .applies_to = ALL_CLIENTS},
    {"dpop-scheme", MUST, .check = check_scheme, RFC("9449", "7"),
     "Send a token of the type DPoP as Authorization: DPoP, with a proof, in every request.",
     .applies_to = MCP_CLIENTS},
    {"dpop-key-kept", MUST, .check = check_key_kept, RFC("9449", "5"),
     "Keep the key as long as the refresh token, and send a proof of it with each refresh.",
     .applies_to = ALL_CLIENTS},
    {"dpop-token-nonce-used", MUST, .check = check_token_nonce, RFC("9449", "8"),
     "On use_dpop_nonce, repeat the token request with the DPoP-Nonce header's value as nonce.",
     .applies_to = ALL_CLIENTS},
    {"dpop-new-nonce-used", MUST, .check = check_new_nonce, RFC("9449", "8.2"),
     "Read DPoP-Nonce in every reply, a success too, and use the latest.",
     .applies_to = ALL_CLIENTS},
    {"dpop-resource-nonce-used", MUST, .check = check_resource_nonce, RFC("9449", "9"),
     "On a 401 with use_dpop_nonce, keep the token and repeat the request with the nonce.",
     .applies_to = MCP_CLIENTS},
    {"request-uri-used", MUST, .check = check_request_uri, RFC("9126", "4"),
     "Send the user to the authorization endpoint with client_id and the new request_uri.",
     .applies_to = ALL_CLIENTS},
    {"push-error-reported", SHOULD, .check = check_push_error, RFC("9126", "2.3"),
     "When a pushed request is refused, begin no login, and show the error.",
     .applies_to = ALL_CLIENTS},
    {0},
};
