/*
 * The rules that a client must follow. A rule is a function of the transcript alone. It passes only
 * if the transcript shows the client doing the right thing, not merely nothing wrong. It fails only
 * for what the client did or left undone, and never for being slow.
 */
#pragma once

#include "app/lab/transcript.h"

enum result {
    RESULT_NOT_EXERCISED,
    RESULT_PASS,
    RESULT_FAIL,
};

struct rule_outcome {
    enum result result;
    const char *detail;
    const struct entry *evidence[2]; /* the cause and the effect; either may be NULL */
    bool is_excused; /* it is "not exercised" although the client did not break off */
};

enum level {
    SHOULD,
    MUST,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of a table row */
struct rule {
    const char *name;
    enum level level;
    enum {
        MCP_CLIENTS,
        ALL_CLIENTS
    } applies_to;
    struct rule_outcome (*check)(const struct transcript *transcript);
    const char *section;
    const char *url;
    const char *fix;             /* what a correct client does */
    const char *oauth_source[2]; /* the section and URL for PROFILE_OAUTH, if they differ */
};

/* Each of these gives a rule its `section` and its `url`. */
#define MCP_URL "https://modelcontextprotocol.io/specification/"
#define MCP(page, title, anchor)                                                                   \
    "MCP 2026-07-28, " title, MCP_URL "2026-07-28/basic/authorization" page "#" anchor
#define MCP_CORE(title, anchor) MCP("", title, anchor)
#define MCP_DISCOVERY(title, anchor) MCP("/authorization-server-discovery", title, anchor)
#define MCP_REGISTRATION(title, anchor) MCP("/client-registration", title, anchor)
#define MCP_SECURITY(title, anchor) MCP("/security-considerations", title, anchor)
#define RFC(number, section)                                                                       \
    "RFC " number " §" section, "https://www.rfc-editor.org/rfc/rfc" number "#section-" section

/* Each ends with a NULL name. The first is checked in every scenario. */
extern const struct rule rules_common[];
extern const struct rule rules_discovery[];
extern const struct rule rules_registration[];
extern const struct rule rules_authorization[];
extern const struct rule rules_scope[];
extern const struct rule rules_tokens[];
extern const struct rule rules_issuers[];
extern const struct rule rules_dpop[];
extern const struct rule rules_grants[];

/* NULL if there is none. */
const struct rule *rule_named(const char *name);

bool rule_applies(const struct rule *rule, enum profile profile);

/* Evaluates a rule. If the transcript is incomplete, a pass becomes "not exercised". */
struct rule_outcome rule_evaluate(const struct rule *rule, const struct transcript *transcript);

struct rule_outcome passed(const char *detail, const struct entry *cause,
                           const struct entry *effect);
struct rule_outcome failed(const char *detail, const struct entry *cause,
                           const struct entry *effect);

/* The client did not come that far. Unless it ended well, its run then counts as incomplete. */
struct rule_outcome not_exercised(const char *detail);

/* "Not exercised" too, but the client did its part: the lab cannot tell, or the rule is moot. */
struct rule_outcome undecided(const char *detail);

/* In each of these, a NULL `cause` means that the client never came that far. */

/*
 * The client had to continue after `cause`. `effect` is the request that shows it did, or NULL. It
 * fails only once it has ended by itself.
 */
struct rule_outcome must_continue(const struct transcript *transcript, const struct entry *cause,
                                  const struct entry *effect, const char *otherwise);

/* must_continue() within a login. A client that never logs in is not blamed for `cause`. */
struct rule_outcome must_tolerate(const struct transcript *transcript, const struct entry *cause,
                                  const struct entry *effect, const char *otherwise);

/*
 * The client had to stop at `cause`. `violation` is the request that shows it did not, or NULL.
 * Silence proves nothing, so a pass needs a client that has logged in elsewhere, met no other
 * refusal here, and ended by itself with an error. The tester's word does for that error.
 */
struct rule_outcome must_stop(const struct transcript *transcript, const struct entry *cause,
                              const struct entry *violation, const char *what_it_did);

/* The client had to stop, and fails unless its output holds the error in the reply to `cause`. */
struct rule_outcome must_report(const struct transcript *transcript, const struct entry *cause,
                                const struct entry *violation, const char *what_it_did);

/* The client had to stop, and fails unless it exits with a non-zero status and some output. */
struct rule_outcome must_fail(const struct transcript *transcript, const struct entry *cause,
                              const struct entry *violation, const char *what_it_did);

/* Why the client's silence proves nothing, if it crashed or ran out of time. Otherwise NULL. */
const char *why_cut_short(const struct transcript *transcript);

/* Whether the output holds the code or the description of the error in the reply to `entry`. */
bool output_shows_error(const struct transcript *transcript, const struct entry *entry);

#define OUTPUT_UNKNOWN "the lab has not seen all of the client's output, so look at that yourself"

/* The first request that was served with a token issued at or after `entry`. */
const struct entry *served_after(const struct entry *entry);

/* For a pattern's `is`: an authorization request that the server did not refuse. */
bool is_accepted_login(const struct entry *entry);

/* Whether `entry` comes before `later`. False if either is NULL. */
bool precedes(const struct entry *entry, const struct entry *later);

/* Whether the client may take the token of the reply `issue` to be expired when it sends `entry`.
 */
bool may_have_expired(const struct entry *issue, const struct entry *entry);

/* The first login after the token reply `issue` for which the client had no cause. */
const struct entry *needless_login_after(const struct entry *issue);
