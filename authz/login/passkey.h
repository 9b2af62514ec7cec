/*
 * A passkey ceremony in a form. The page carries the options, and passkey.js posts the answer.
 *
 * A challenge is sealed, so an anonymous caller makes the server store nothing. It holds the time
 * at which it was issued, and is bound to the form's CSRF token, and so to the browser and the
 * user.
 */
#pragma once

#include "authz/login/page_request.h"
#include "core/crypto/webauthn.h"
#include "store/accounts/factor_proof.h"
#include "store/accounts/factors.h"

/* Both members are NULL if the server has no host name. */
struct relying_party passkey_party(const struct page_request *page);

/* Whether the browser came by the relying party's origin. On loopback it may not have. */
bool passkey_works_here(const struct page_request *page);

/*
 * Each sets the value `passkey`, if passkey_works_here(), and must follow csrf_offer(). `held` is
 * the user's factors. Without them, the browser is asked for any passkey that verifies its user.
 */
void passkey_offer_creation(struct page_request *page, const struct user *user,
                            const struct factor *held);
void passkey_offer_assertion(struct page_request *page, const struct factor *held);

/* page_send(), which allows the script only if a passkey was offered. */
void passkey_send_page(struct page_request *page, unsigned status, const char *template_name);

/* Reads a form whose CSRF token was checked. Returns NULL, or what is wrong. */
const char *passkey_read_creation(struct page_request *page, struct factor *passkey);

/* The stored passkey that the form's assertion names. */
enum store_result passkey_find(struct page_request *page, struct factor *passkey);

/*
 * As passkey_read_creation(). With `is_alone` no password was given, so the passkey must name and
 * verify its user. The caller has the store use up the proof.
 */
const char *passkey_read_assertion(struct page_request *page, const struct factor *passkey,
                                   bool is_alone, struct factor_proof *proof);

/* What is wrong with a passkey whose proof the store refused. */
#define PASSKEY_REPLAYED "it has answered a newer request since, or is a copy"
#define PASSKEY_UNKNOWN "it belongs to no account that can sign in here"
