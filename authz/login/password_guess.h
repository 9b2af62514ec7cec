/* Checks a password that somebody typed, as often as the throttle allows. */
#pragma once

#include "authz/login/page_request.h"

struct password_guess {
    enum {
        GUESS_UNCHECKED, /* the request has been answered, or is moving to LANE_PASSWORD */
        GUESS_THROTTLED, /* page_request_set_wait() has been called */
        GUESS_WRONG,
        GUESS_RIGHT,
    } result;
    int64_t wait_seconds; /* until the next guess may be made */
};

/* `user` is NULL for an unknown name. That, a disabled account and a wrong password look alike. */
struct password_guess password_guess_check(struct page_request *page, const char *name,
                                           const struct user *user, const char *password);
