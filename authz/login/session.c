#include "authz/login/session.h"

#include "authz/login/cookie.h"
#include "core/crypto/random.h"
#include "store/accounts/browser_sessions.h"

#include <assert.h>
#include <inttypes.h>

#define DEVICE_PURPOSE "known device"

/*
 * The prefix of a single sign-on session's secret. The stored hash covers it, so a browser cannot
 * add it to another session's secret.
 */
#define PROVIDER_PREFIX "sso."

/* A sign-in time that is too old for any max_age, but still counts as signed in. */
#define UNKNOWN_TIME_MS 1

static bool is_by_provider(const char *secret)
{
    return slice_starts_with(slice_of(secret), PROVIDER_PREFIX);
}

/* The hash covers the issuer, so a provider's sessions end when it is replaced or removed. */
static struct digest hash_of(const struct page_request *page, const char *secret)
{
    const char *issuer = page->request->policy->sso.issuer;
    if (is_by_provider(secret))
        secret = arena_format(page->arena, PROVIDER_PREFIX "%s %s", issuer ? issuer : "", secret);
    return digest_of(slice_of(secret));
}

const struct digest *session_hash(const struct page_request *page)
{
    const char *secret = cookie_get(page, COOKIE_SESSION);
    if (!secret)
        return NULL;
    struct digest *hash = arena_new(page->arena, sizeof *hash);
    *hash = hash_of(page, secret);
    return hash;
}

static bool method_is_in_force(const struct page_request *page, const char *secret)
{
    return is_by_provider(secret) || !page->request->policy->sso.passwords_off;
}

static bool is_recent(const struct page_request *page, int64_t signed_in_at_ms)
{
    int64_t age_ms = clock_milliseconds(page->authz->clock) - signed_in_at_ms;
    return imaxabs(age_ms) / 1000 < SESSION_RECENT_SECONDS;
}

bool session_is_recent(const struct page_request *page)
{
    return is_recent(page, page->signed_in_at_ms);
}

/* Asked on every request, so a changed setting or admin flag applies to the sessions that exist. */
static bool is_complete(const struct page_request *page, const struct user *user,
                        const char *secret, bool gave_factor)
{
    if (is_by_provider(secret))
        return true;
    if (user->has_factor)
        return gave_factor;
    return !policy_requires_factor(page->request->policy, user->admin);
}

bool session_awaits_factor(const struct page_request *page, const struct user *user)
{
    return !is_complete(page, user, "", false);
}

static enum store_result load(struct page_request *page, const char *secret)
{
    struct store *store = page->authz->store;
    if (!secret || !method_is_in_force(page, secret))
        return STORE_NOT_FOUND;
    struct digest hash = hash_of(page, secret);
    struct browser_session session;
    enum store_result result = store_find_browser_session(store, page->arena, &hash, &session);
    if (result != STORE_OK)
        return result;
    struct user *user = arena_new(page->arena, sizeof *user);
    result = store_find_user_by_id(store, page->arena, session.user_id, user);
    if (result != STORE_OK)
        return result;
    if (user->disabled)
        return STORE_NOT_FOUND;
    if (is_complete(page, user, secret, session.has_factor))
        page->user = user;
    else if (is_recent(page, session.signed_in_at_ms))
        page->claimant = user;
    else
        return STORE_NOT_FOUND;
    page->gave_factor = session.has_factor && user->has_factor;
    page->signed_in_at_ms = session.signed_in_at_ms;
    return STORE_OK;
}

enum store_result session_load(struct page_request *page)
{
    return load(page, cookie_get(page, COOKIE_SESSION));
}

const struct user *session_user(const struct page_request *page, const char *secret)
{
    struct page_request other = *page;
    other.user = other.claimant = NULL;
    return load(&other, secret) == STORE_OK ? session_holder(&other) : NULL;
}

const struct user *session_holder(const struct page_request *page)
{
    return page->user ? page->user : page->claimant;
}

const char *session_user_id(const struct page_request *page)
{
    const struct digest *hash = session_hash(page);
    struct browser_session session;
    bool is_found = hash && store_find_browser_session(page->authz->store, page->arena, hash,
                                                       &session) == STORE_OK;
    return is_found ? session.user_id : NULL;
}

/*
 * The binding covers the password hash, so a new password invalidates every device cookie.
 * Otherwise whoever knew the old password could have collected cookies, each worth extra guesses.
 */
static struct slice device_binding(const struct page_request *page, const struct user *user)
{
    return slice_of(arena_format(page->arena, "%s %s", user->id,
                                 user->password_hash ? user->password_hash : ""));
}

const char *session_known_device(const struct page_request *page, const struct user *user)
{
    const char *sealed = cookie_get(page, COOKIE_DEVICE);
    if (!sealed)
        return NULL;
    return unseal(page->authz->sealer, page->arena, DEVICE_PURPOSE, device_binding(page, user),
                  slice_of(sealed))
        .data;
}

/* The caller has set the session's user, age and factor. */
static enum store_result start(struct page_request *page, struct new_browser_session session,
                               const char *prefix)
{
    struct arena *arena = page->arena;
    const char *secret = random_secret(arena, prefix);
    session.hash = hash_of(page, secret);
    session.replaces = session_hash(page);
    session.awaits_factor = !is_complete(page, session.user, secret, session.has_factor);
    /* The store drops the sessions that end soonest, so these never push out a complete one. */
    session.seconds = session.awaits_factor ? SESSION_RECENT_SECONDS : COOKIE_SESSION_SECONDS;
    enum store_result result = store_start_browser_session(page->authz->store, &session);
    if (result != STORE_OK)
        return result;
    cookie_set(page, COOKIE_SESSION, secret);
    if (!session.awaits_factor)
        cookie_set(page, COOKIE_DEVICE,
                   seal(page->authz->sealer, arena, DEVICE_PURPOSE,
                        device_binding(page, session.user), slice_of(random_id(arena, ""))));
    return STORE_OK;
}

static struct new_browser_session session_for(const struct page_request *page,
                                              const struct user *user, const char *method)
{
    const char *peer = address_text(page->arena, &page->request->peer);
    return (struct new_browser_session){
        .user = user,
        .detail = arena_format(page->arena, "by %s from %s", method, peer),
    };
}

enum store_result session_start(struct page_request *page, const struct user *user,
                                const char *method)
{
    return start(page, session_for(page, user, method), "");
}

enum store_result session_start_by_provider(struct page_request *page, const struct user *user,
                                            int64_t authenticated_at_ms, const char *remarks)
{
    struct new_browser_session session = session_for(page, user, "single sign-on");
    session.detail = arena_format(page->arena, "%s%s", session.detail, remarks);
    session.signed_in_at_ms = authenticated_at_ms ? authenticated_at_ms : UNKNOWN_TIME_MS;
    return start(page, session, PROVIDER_PREFIX);
}

enum store_result session_start_by_passkey(struct page_request *page, const struct user *user,
                                           struct factor_proof *proof)
{
    struct new_browser_session session = session_for(page, user, "passkey");
    session.has_factor = true;
    session.proof = proof;
    return start(page, session, "");
}

enum store_result session_complete(struct page_request *page, struct factor_proof *proof)
{
    static const char *const methods[] = {
        [PROOF_TOTP] = "password and authenticator app",
        [PROOF_RECOVERY_CODE] = "password and recovery code",
        [PROOF_PASSKEY] = "password and passkey",
    };
    assert(page->claimant);
    struct new_browser_session session = session_for(page, page->claimant, methods[proof->kind]);
    session.signed_in_at_ms = page->signed_in_at_ms;
    session.has_factor = true;
    session.proof = proof;
    return start(page, session, "");
}

enum store_result session_renew_with_factor(struct page_request *page, const struct user *user)
{
    struct new_browser_session session = session_for(page, user, "adding a second factor");
    session.signed_in_at_ms = page->signed_in_at_ms;
    session.has_factor = true;
    bool by_provider = is_by_provider(cookie_get(page, COOKIE_SESSION));
    return start(page, session, by_provider ? PROVIDER_PREFIX : "");
}

enum store_result session_renew(struct page_request *page, const struct user *user,
                                const char *method)
{
    struct new_browser_session session = session_for(page, user, method);
    session.has_factor = page->gave_factor;
    session.signed_in_at_ms = page->gave_factor ? page->signed_in_at_ms : 0;
    return start(page, session, "");
}

enum store_result session_end(struct page_request *page)
{
    const struct user *holder = session_holder(page);
    assert(holder);
    enum store_result result =
        store_end_browser_session(page->authz->store, session_hash(page), holder->name);
    if (result == STORE_OK)
        cookie_clear(page, COOKIE_SESSION);
    return result;
}
