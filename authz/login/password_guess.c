#include "authz/login/password_guess.h"

#include "authz/login/session.h"
#include "authz/login/throttle.h"
#include "core/crypto/password.h"
#include "web/page.h"

/* A throttled guess never takes a place in the slow lane. Every other takes the same work. */
struct password_guess password_guess_check(struct page_request *page, const char *name,
                                           const struct user *user, const char *password)
{
    struct throttle *throttle = page->authz->throttle;
    struct attempt attempt = {
        .peer = page->request->peer,
        .name = name,
        .password_hash = user ? user->password_hash : NULL,
        .device = user ? session_known_device(page, user) : NULL,
    };
    int64_t wait = throttle_wait(throttle, &attempt);
    if (wait == 0) {
        if (http_move_to_lane(page->request, page->response, LANE_PASSWORD))
            return (struct password_guess){GUESS_UNCHECKED, 0};
        wait = throttle_charge(throttle, &attempt);
    }
    if (wait == THROTTLE_UNAVAILABLE) {
        page_send_unavailable(page->request, page->response);
        return (struct password_guess){GUESS_UNCHECKED, 0};
    }
    if (wait > 0) {
        page_request_set_wait(page, wait);
        return (struct password_guess){GUESS_THROTTLED, wait};
    }
    if (!password_verify(attempt.password_hash, password) || !user || user->disabled)
        return (struct password_guess){GUESS_WRONG, throttle_wait(throttle, &attempt)};
    throttle_refund(throttle, &attempt);
    return (struct password_guess){GUESS_RIGHT, 0};
}
