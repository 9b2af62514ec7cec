#include "authz/login/session.h"

#include "authz/login/cookie.h"
#include "core/crypto/random.h"
#include "store/accounts/browser_sessions.h"

#include <assert.h>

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
static struct digest session_hash(const struct page_request *page, const char *secret)
{
    const char *issuer = page->request->policy->sso.issuer;
    if (is_by_provider(secret))
        secret = arena_format(page->arena, PROVIDER_PREFIX "%s %s", issuer ? issuer : "", secret);
    return digest_of(slice_of(secret));
}

/* NULL if the browser sent no session cookie. */
static const struct digest *presented_hash(const struct page_request *page)
{
    const char *secret = cookie_get(page, COOKIE_SESSION);
    if (!secret)
        return NULL;
    struct digest *hash = arena_new(page->arena, sizeof *hash);
    *hash = session_hash(page, secret);
    return hash;
}

static bool method_is_in_force(const struct page_request *page, const char *secret)
{
    return is_by_provider(secret) || !page->request->policy->sso.passwords_off;
}

static enum store_result load(struct page_request *page, const char *secret)
{
    struct store *store = page->authz->store;
    if (!secret || !method_is_in_force(page, secret))
        return STORE_NOT_FOUND;
    struct digest hash = session_hash(page, secret);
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
    page->user = user;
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
    return load(&other, secret) == STORE_OK ? other.user : NULL;
}

const char *session_user_id(const struct page_request *page)
{
    const struct digest *hash = presented_hash(page);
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

static enum store_result start(struct page_request *page, const struct user *user,
                               const char *method, const char *remarks, const char *prefix,
                               int64_t signed_in_at_ms)
{
    struct arena *arena = page->arena;
    const char *secret = random_secret(arena, prefix);
    struct new_browser_session session = {
        .hash = session_hash(page, secret),
        .user = user,
        .replaces = presented_hash(page),
        .signed_in_at_ms = signed_in_at_ms,
        .seconds = COOKIE_SESSION_SECONDS,
        .detail = arena_format(arena, "by %s from %s%s", method,
                               address_text(arena, &page->request->peer), remarks),
    };
    enum store_result result = store_start_browser_session(page->authz->store, &session);
    if (result != STORE_OK)
        return result;
    cookie_set(page, COOKIE_SESSION, secret);
    cookie_set(page, COOKIE_DEVICE,
               seal(page->authz->sealer, arena, DEVICE_PURPOSE, device_binding(page, user),
                    slice_of(random_id(arena, ""))));
    return STORE_OK;
}

enum store_result session_start(struct page_request *page, const struct user *user,
                                const char *method)
{
    return start(page, user, method, "", "", 0);
}

enum store_result session_start_by_provider(struct page_request *page, const struct user *user,
                                            int64_t authenticated_at_ms, const char *remarks)
{
    return start(page, user, "single sign-on", remarks, PROVIDER_PREFIX,
                 authenticated_at_ms ? authenticated_at_ms : UNKNOWN_TIME_MS);
}

enum store_result session_end(struct page_request *page)
{
    assert(page->user);
    enum store_result result =
        store_end_browser_session(page->authz->store, presented_hash(page), page->user->name);
    if (result == STORE_OK)
        cookie_clear(page, COOKIE_SESSION);
    return result;
}
