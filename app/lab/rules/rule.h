/*
 * The rules that a client must follow. A rule is a function of the transcript alone, and says
 * "pass" only if the transcript shows the client doing the right thing, not merely nothing wrong.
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
    const struct entry *evidence[2]; /* either may be NULL */
};

enum level {
    SHOULD,
    MUST,
};

struct rule {
    const char *name;
    enum level level;
    struct rule_outcome (*check)(const struct transcript *transcript);
    const char *section;
    const char *url;
    const char *fix; /* what a correct client does */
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

/* NULL if there is none. */
const struct rule *rule_named(const char *name);

/* Evaluates a rule. If the transcript is incomplete, a pass becomes "not exercised". */
struct rule_outcome rule_evaluate(const struct rule *rule, const struct transcript *transcript);

struct rule_outcome passed(const char *detail, const struct entry *cause,
                           const struct entry *effect);
struct rule_outcome failed(const char *detail, const struct entry *cause,
                           const struct entry *effect);
struct rule_outcome not_exercised(const char *detail);

/* In each of these, a NULL `cause` means that the client never came that far. */

/* The client had to continue after `cause`. `effect` is the request that shows it did, or NULL. */
struct rule_outcome must_continue(const struct transcript *transcript, const struct entry *cause,
                                  const struct entry *effect, const char *otherwise);

/*
 * The client had to stop at `cause`. `violation` is the request that shows it did not, or NULL. A
 * client that always stops there proves nothing, so a pass also needs it to have completed a login.
 */
struct rule_outcome must_stop(const struct transcript *transcript, const struct entry *cause,
                              const struct entry *violation, const char *what_it_did);

/* must_stop(), and its output must hold the error in the reply to `cause`. */
struct rule_outcome must_report(const struct transcript *transcript, const struct entry *cause,
                                const struct entry *violation, const char *what_it_did);

/* must_stop(), and the client must exit with a non-zero status and some output. */
struct rule_outcome must_fail(const struct transcript *transcript, const struct entry *cause,
                              const struct entry *violation, const char *what_it_did);

/* Whether the output holds the code or the description of the error in the reply to `entry`. */
bool output_shows_error(const struct transcript *transcript, const struct entry *entry);

#define OUTPUT_UNKNOWN "the lab has not seen the client's output, so look at that yourself"

/* The first request after `entry` that the MCP server accepted. */
const struct entry *served_after(const struct entry *entry);
