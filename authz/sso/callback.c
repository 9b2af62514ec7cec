/* The authentication response: OpenID Connect Core §3.1.2.7, and what follows from it. */
#include "authz/sso/sso.h"

#include "authz/authorize/authorization.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"
#include "authz/sso/attempt.h"
#include "authz/sso/claims.h"
#include "authz/sso/id_token.h"
#include "authz/sso/names.h"
#include "store/accounts/identities.h"
#include "web/page.h"

/* The state of one callback, which the steps below fill in. */
struct callback {
    struct page_request *page;
    const struct sso_settings *sso;
    struct sso_attempt attempt;
    struct provider provider;
    struct provider_tokens tokens;
    struct id_token id_token;
    struct sso_person person;
};

/* Each step returns NULL, or why nobody is signed in. */
static const char *discover(struct callback *callback)
{
    return provider_discover(callback->page, &callback->provider);
}

/* RFC 9207 §2.4: the issuer comes first, since even an error may be somebody else's. */
static const char *check_response(struct callback *callback)
{
    const struct form *form = &callback->page->form;
    const char *issuer = form_value(form, "iss");
    if (form_repeated(form, NULL))
        return "the response repeats a parameter";
    if ((issuer || callback->provider.sends_issuer) &&
        !text_equal(issuer, callback->provider.issuer))
        return "the response does not name the provider as its iss";
    return form_value(form, "code") || form_value(form, "error") ? NULL
                                                                 : "the response has no code";
}

/* Core §3.1.2.6. */
static const char *check_approved(struct callback *callback)
{
    struct arena *arena = callback->page->arena;
    const char *error = form_value(&callback->page->form, "error");
    const char *description = form_value(&callback->page->form, "error_description");
    if (!error)
        return NULL;
    return arena_format(arena, "it answered %.80s%s%.200s", http_description(arena, error),
                        description ? ": " : "",
                        http_description(arena, description ? description : ""));
}

static const char *redeem_code(struct callback *callback)
{
    const struct page_request *page = callback->page;
    return provider_redeem(page, &callback->provider, form_value(&page->form, "code"),
                           sso_attempt_verifier(page, &callback->attempt), &callback->tokens);
}

static const char *verify_id_token(struct callback *callback)
{
    struct id_token_expectation expectation = {
        sso_attempt_nonce(callback->page, &callback->attempt),
        callback->attempt.signed_in_after_ms};
    return id_token_verify(callback->page, &callback->provider, callback->tokens.id_token,
                           &expectation, &callback->id_token);
}

/* Claims that cannot be had are an error, and never mean that the person lost a group. */
static const char *read_person(struct callback *callback)
{
    struct arena *arena = callback->page->arena;
    struct claims claims = {callback->provider.issuer, callback->id_token.claims, NULL};
    if (callback->provider.userinfo_endpoint && callback->tokens.access_token &&
        claims_need_userinfo(callback->sso, &claims)) {
        const char *problem = provider_userinfo(callback->page, &callback->provider,
                                                callback->tokens.access_token, &claims.userinfo);
        if (problem)
            return problem;
        /* Core §5.3.2. */
        if (!json_equal(json_object_get(claims.userinfo, "sub"),
                        json_object_get(claims.id_token, "sub")))
            return "the provider's UserInfo is about another subject";
    }
    if (claims_withhold_groups(callback->sso, &claims))
        return "it sent _claim_names or hasgroups in place of the groups, as Entra does past 200; "
               "have it send only this application's groups, or use app roles";
    callback->person = claims_person(arena, callback->sso, &claims);
    return NULL;
}

/* A failure to save is ignored, since a reload then only says less. */
static void fail(struct callback *callback, unsigned status, const char *user, const char *problem)
{
    callback->attempt.status = status;
    callback->attempt.problem = problem;
    store_fail_sso_attempt(callback->page->authz->store, &callback->attempt);
    sso_attempt_fail(callback->page, callback->attempt.next, status, user, problem);
}

/* Why email: and domain: rules passed over the person's address, or NULL. */
static const char *email_remark(const struct callback *callback)
{
    const struct sso_person *person = &callback->person;
    struct arena *arena = callback->page->arena;
    bool uses_domain = sso_uses(callback->sso, SSO_RULE_DOMAIN);
    if (person->unverified_email && (uses_domain || sso_uses(callback->sso, SSO_RULE_EMAIL)))
        return arena_format(arena,
                            "the provider has not verified %s: email_verified is false or missing",
                            http_description(arena, person->unverified_email));
    if (person->email && !person->domain && uses_domain)
        return arena_format(arena, "no organization manages %s",
                            http_description(arena, person->email));
    return NULL;
}

/* The message lists the claims that the rules saw, which an administrator needs to fix them. */
static void deny_sign_in(struct callback *callback)
{
    struct page_request *page = callback->page;
    const struct sso_person *person = &callback->person;
    struct user user = {0};
    enum store_result result =
        store_deprovision_identity(page->authz->store, page->arena, callback->provider.issuer,
                                   person->subject, person->email, &user);
    if (!page_request_store_answered(page, result))
        return;
    const char *email = email_remark(callback);
    if (!email)
        email = person->email ? http_description(page->arena, person->email) : "no verified email";
    fail(callback, 403, user.name,
         arena_format(page->arena,
                      "this account is not admitted here until an administrator allows it (%s; %zu "
                      "groups; subject %s)",
                      email, person->groups.count, http_description(page->arena, person->subject)));
}

/*
 * Dex and Google send no auth_time, so asking them again would never meet a max_age. That one
 * request goes on, saying so, and the session still counts as recent for no other.
 */
static enum store_result start_session(const struct callback *callback, const struct user *user)
{
    struct page_request *page = callback->page;
    int64_t at_ms = callback->id_token.authenticated_at_ms;
    bool is_unconfirmed = callback->attempt.signed_in_after_ms && !at_ms;
    const char *email = email_remark(callback);
    const char *remarks = arena_format(
        page->arena, "%s%s%s",
        is_unconfirmed ? "; the app asked for a recent sign-in, and the provider sent no auth_time"
                       : "",
        email ? "; " : "", email ? email : "");
    enum store_result result = session_start_by_provider(page, user, at_ms, remarks);
    const char *next = callback->attempt.next;
    if (result == STORE_OK)
        http_redirect(page->response,
                      is_unconfirmed ? authorization_excuse(page, next, user) : next);
    return result;
}

static void complete_sign_in(struct callback *callback)
{
    struct page_request *page = callback->page;
    const struct sso_person *person = &callback->person;
    struct identity identity =
        claims_identity(page->arena, callback->sso, callback->provider.issuer, person);
    struct strings names = sso_names_offer(page->arena, page->request->policy, person->name_hint);
    struct user user;
    enum store_result result =
        store_provision_identity(page->authz->store, page->arena, &identity, names, &user);
    if (result == STORE_OK)
        result = start_session(callback, &user);
    if (result == STORE_CONFLICT)
        fail(callback, 409, NULL, "no name was free for a new account");
    else if (result != STORE_OK && page_request_store_answered(page, result))
        fail(callback, 403, user.name,
             "this account is disabled until an administrator enables it");
}

static void receive(struct callback *callback)
{
    static const struct {
        const char *(*run)(struct callback *callback);
        unsigned status; /* if it fails */
        const char *plain_words;
    } steps[] = {
        {discover, 502, SSO_PROVIDER_UNUSABLE},
        {check_response, 403, "the provider's answer could not be trusted"},
        {check_approved, 403, "it was cancelled, or the provider turned it down"},
        {redeem_code, 502, SSO_PROVIDER_UNUSABLE},
        {verify_id_token, 403, "the provider's answer could not be accepted"},
        {read_person, 502, "the provider did not say enough about this account"},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        const char *problem = steps[i].run(callback);
        if (problem) {
            fail(callback, steps[i].status, NULL,
                 arena_format(callback->page->arena, "%s (%s)", steps[i].plain_words, problem));
            return;
        }
    }
    if (sso_allows(callback->sso, &callback->person))
        complete_sign_in(callback);
    else
        deny_sign_in(callback);
}

/* A reloaded page says the same again, and signing in from it still leads to the app. */
static void answer_ended(struct page_request *page, const struct sso_attempt *attempt)
{
    const char *next = attempt->next ? attempt->next : "/";
    if (attempt->problem)
        sign_in_ask_after_sso(page, attempt->status, next, attempt->problem);
    else
        sign_in_ask_after_sso(page, 400, next,
                              "it was used already, took too long, or began in another browser");
}

/* An unknown state costs nothing to send, so it gets neither a slow lane nor an audit row. */
void sso_callback(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    struct callback callback = {.page = &page, .sso = &request->policy->sso};
    if (!page_request_begin(&page, context, request, response))
        return;
    if (!callback.sso->issuer) {
        page_send_error(request, response, 404, "not_found", "single sign-on is not configured");
        return;
    }
    enum store_result result = sso_attempt_find(&page, &callback.attempt);
    if (result == STORE_OK && callback.attempt.has_ended)
        result = STORE_NOT_FOUND;
    if (result == STORE_OK && http_move_to_lane(request, response, LANE_OUTBOUND))
        return;
    if (result == STORE_OK)
        result = store_spend_sso_attempt(page.authz->store, &callback.attempt);
    if (result == STORE_OK)
        receive(&callback);
    else if (page_request_store_answered(&page, result))
        answer_ended(&page, &callback.attempt);
}
