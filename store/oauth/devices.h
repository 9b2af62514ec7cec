/* Device authorization requests (RFC 8628), from the device's first request to the user's answer.
 */
#pragma once

#include "store/oauth/codes.h"

struct device_request {
    const char *id;
    const char *client_id;
    const char *service; /* the name; NULL if the user is to choose */
    const char *binding; /* likewise */
    const char *scope;   /* as requested, or NULL */
    const char *address; /* of the device */
    int64_t expires_at;
    int64_t polled_at_ms;    /* 0 for never */
    const char *answered_by; /* a user's id; NULL until then */
    bool allowed;
};

struct new_device_request {
    struct device_request request;
    struct digest hash; /* of the device code */
    struct digest user_code_mac;
    const char *network;
    int64_t limit; /* of all requests together */
};

/* STORE_CONFLICT if another request has the same user code. */
enum store_result store_add_device_request(struct store *store, struct new_device_request *added);

/* By `id`, or if that is NULL by `hash`. A request is still found for a while after it expired. */
enum store_result store_find_device_request(struct store *store, struct arena *arena,
                                            const char *id, const struct digest *hash,
                                            struct device_request *request);

/* Sets `polled_at_ms` to now. */
enum store_result store_note_device_poll(struct store *store, const char *id);

struct user_code_entry {
    const char *user_id; /* who entered it */
    struct digest mac;
    struct device_request request; /* set if it is found */
    int64_t wait_seconds;          /* set if the user has to wait */
};

/*
 * Finds the request that has not expired, and counts a miss against the user. STORE_CONFLICT, with
 * no look-up, while the user has missed too often.
 */
enum store_result store_enter_user_code(struct store *store, struct arena *arena,
                                        struct user_code_entry *entry);

/*
 * The first answer before the request expires counts, and any other is STORE_CONFLICT. Allowing is
 * otherwise store_create_code() for the device code, which store_begin_issue() then takes.
 */
enum store_result store_allow_device(struct store *store, struct arena *arena, const char *id,
                                     const struct approval *approval);
enum store_result store_deny_device(struct store *store, const char *id, const char *user_id);
