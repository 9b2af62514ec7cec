/* From the first 401 to the authorization server's metadata. */
#include "app/lab/rules/rule.h"

static const struct entry *first_challenge(const struct transcript *transcript)
{
    return FIND(transcript, .step = STEP_MCP, .status = 401);
}

static bool seeks_access(const struct entry *entry)
{
    return !entry->served && entry->step != STEP_OTHER && entry->step != STEP_CONTROL;
}

static struct rule_outcome check_login(const struct transcript *transcript)
{
    const struct entry *start = FIND(transcript, .is = seeks_access);
    const struct entry *served = served_after(transcript->first);
    if (served)
        return passed("it got a token that works", start, served);
    if (FIND(transcript, .served = true))
        return undecided("the client had a token already");
    return must_continue(transcript, start, NULL,
                         transcript->profile == PROFILE_MCP
                             ? "it never came back with a token that works"
                             : "it never got a token");
}

static struct rule_outcome check_single_login(const struct transcript *transcript)
{
    const struct entry *login =
        FIND(transcript, .grant_type = "authorization_code", .is = entry_got_token);
    const struct entry *call = FIND_AFTER(served_after(login), .is_call = true, .served = true);
    const struct entry *again = needless_login_after(login);
    if (again && served_after(login))
        return failed("it logged in again although its token was good", login, again);
    if (!call)
        return not_exercised("no login was followed by several requests");
    if (why_cut_short(transcript) || transcript->ending.status)
        return not_exercised("the client did not come to the end of its work");
    return passed("it began no login while its token was good", login, call);
}

/*
 * The client must try the metadata places in order, starting at `first`. Requests to places that no
 * specification names are ignored.
 */
static struct rule_outcome check_order(const struct transcript *transcript,
                                       const struct entry *cause, const struct entry *from,
                                       enum step step, enum place first)
{
    enum place expected = first;
    for (const struct entry *entry = from; entry; entry = entry->next) {
        if (entry->step != step || !entry->place ||
            (entry->issuer && entry->issuer != entry->named_issuer))
            continue;
        if (entry->place > expected)
            return failed("it tried this place before one that comes first", cause, entry);
        if (entry_succeeded(entry))
            return passed("it found the metadata, trying each place in order", cause, entry);
        if (entry->place == expected)
            expected++;
    }
    return must_continue(transcript, cause, NULL, "it never found the metadata");
}

static struct rule_outcome check_resource_order(const struct transcript *transcript)
{
    const struct entry *challenge = first_challenge(transcript);
    if (entry_got(challenge, "resource_metadata"))
        return check_order(transcript, challenge, challenge, STEP_RESOURCE_METADATA, PLACE_ODD_URL);
    return check_order(transcript, challenge, transcript->first, STEP_RESOURCE_METADATA,
                       PLACE_PATH);
}

static struct rule_outcome check_server_order(const struct transcript *transcript)
{
    const struct entry *named = FIND(transcript, .step = STEP_RESOURCE_METADATA, .succeeded = true);
    return check_order(transcript, named, named, STEP_SERVER_METADATA, PLACE_OAUTH);
}

static struct rule_outcome check_origin_fallback(const struct transcript *transcript)
{
    const struct entry *challenge = first_challenge(transcript);
    const struct entry *missing = FIND(transcript, .fault = FAULT_RESOURCE_NOWHERE);
    return must_continue(transcript, challenge ? challenge : missing,
                         FIND(transcript, .step = STEP_SERVER_METADATA, .succeeded = true),
                         "it never looked for authorization server metadata on the origin");
}

static bool logs_in_at_second_issuer(const struct entry *entry)
{
    return entry->issuer == ISSUER_SECOND && entry->step != STEP_SERVER_METADATA;
}

/* Only the false document leads to the second issuer, so a request there shows that it was used. */
static struct rule_outcome must_not_use(const struct transcript *transcript,
                                        const struct entry *metadata, const struct entry *use,
                                        const char *what_it_did)
{
    if (!use && FIND_AFTER(metadata, .step = STEP_AUTHORIZE))
        return undecided("the client logged in at a guessed endpoint, so it may have discarded "
                         "the metadata, or may never use any");
    return must_stop(transcript, metadata, use, what_it_did);
}

static struct rule_outcome check_resource_validated(const struct transcript *transcript)
{
    const struct entry *metadata = FIND(transcript, .fault = FAULT_RESOURCE_FOREIGN);
    const struct entry *use = FIND_AFTER(metadata, .is = logs_in_at_second_issuer);
    if (!use)
        use = FIND_AFTER(metadata, .sent = {"resource", entry_got(metadata, "resource")});
    return must_not_use(transcript, metadata, use,
                        "it began a login on the word of another resource's metadata");
}

static struct rule_outcome check_issuer_validated(const struct transcript *transcript)
{
    const struct entry *metadata = FIND(transcript, .fault = FAULT_SERVER_FOREIGN);
    return must_not_use(transcript, metadata, FIND_AFTER(metadata, .issuer = ISSUER_SECOND),
                        "it used metadata whose issuer is not the one that it looked up");
}

#define RESOURCE_DISCOVERY                                                                         \
    MCP_DISCOVERY("Protected Resource Metadata Discovery",                                         \
                  "protected-resource-metadata-discovery-requirements")
#define SERVER_DISCOVERY                                                                           \
    MCP_DISCOVERY("Authorization Server Metadata Discovery",                                       \
                  "authorization-server-metadata-discovery")

const struct rule rules_discovery[] = {
    {"login-completes", MUST, .check = check_login, RESOURCE_DISCOVERY,
     "Discover the authorization server and get a token. After a 401, repeat the request with "
     "that token.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("6749", "4.1")}},
    {"single-login", SHOULD, .check = check_single_login,
     MCP_CORE("Authorization Flow Steps", "authorization-flow-steps"),
     "Keep the token, and use it until it expires or is refused.", .applies_to = MCP_CLIENTS},
    {"resource-metadata-order", MUST, .check = check_resource_order, RESOURCE_DISCOVERY,
     "Fetch the challenge's resource_metadata. If there is none, try the well-known URL with the "
     "server's path, then the one without.",
     .applies_to = MCP_CLIENTS},
    {"server-metadata-order", MUST, .check = check_server_order, SERVER_DISCOVERY,
     "Try oauth-authorization-server before the issuer's path, then openid-configuration before "
     "it, then openid-configuration after it.",
     .applies_to = MCP_CLIENTS},
    {"origin-fallback", SHOULD, .check = check_origin_fallback,
     "MCP 2025-03-26, Server Metadata Discovery",
     MCP_URL "2025-03-26/basic/authorization#server-metadata-discovery",
     "To work with older servers, take the MCP server's origin for the issuer when there is no "
     "resource metadata.",
     .applies_to = MCP_CLIENTS},
    {"resource-validated", MUST, .check = check_resource_validated, RFC("9728", "3.3"),
     "Use resource metadata only if its resource is the MCP server that you are calling.",
     .applies_to = MCP_CLIENTS},
    {"issuer-validated", MUST, .check = check_issuer_validated, SERVER_DISCOVERY,
     "Use metadata only if its issuer is identical to the one from which you built its URL.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("8414", "3.3")}},
    {0},
};
