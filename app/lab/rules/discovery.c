/* From the first 401 to the authorization server's metadata. */
#include "app/lab/rules/rule.h"

static const struct entry *first_challenge(const struct transcript *transcript)
{
    return FIND(transcript, .step = STEP_MCP, .status = 401);
}

static struct rule_outcome check_login(const struct transcript *transcript)
{
    const struct entry *challenge = first_challenge(transcript);
    return must_continue(transcript, challenge, served_after(challenge),
                         "it never came back with a token that works");
}

static struct rule_outcome check_single_login(const struct transcript *transcript)
{
    const struct entry *login = FIND(transcript, .grant_type = "authorization_code");
    const struct entry *served = served_after(login);
    const struct entry *again = FIND_AFTER(login, .step = STEP_AUTHORIZE);
    const struct entry *refusal = FIND_AFTER(login, .has_bearer = true, .status = 401);
    if (!refusal)
        refusal = FIND_AFTER(login, .has_bearer = true, .status = 403);
    if (!served)
        return not_exercised("no login was completed");
    if (again && !(refusal && refusal->number < again->number))
        return failed("it logged in again although its token was good", login, again);
    return passed("one login served the whole run", login, served);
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
    return must_continue(transcript, challenge,
                         FIND(transcript, .step = STEP_SERVER_METADATA, .succeeded = true),
                         "it never looked for authorization server metadata on the origin");
}

static struct rule_outcome check_resource_validated(const struct transcript *transcript)
{
    const struct entry *metadata = FIND(transcript, .fault = FAULT_RESOURCE_FOREIGN);
    return must_stop(transcript, metadata, FIND_AFTER(metadata, .step = STEP_AUTHORIZE),
                     "it began a login on the word of another resource's metadata");
}

static struct rule_outcome check_issuer_validated(const struct transcript *transcript)
{
    const struct entry *metadata = FIND(transcript, .fault = FAULT_SERVER_FOREIGN);
    return must_stop(transcript, metadata, FIND_AFTER(metadata, .issuer = ISSUER_SECOND),
                     "it used metadata whose issuer is not the one that it looked up");
}

#define RESOURCE_DISCOVERY                                                                         \
    MCP_DISCOVERY("Protected Resource Metadata Discovery",                                         \
                  "protected-resource-metadata-discovery-requirements")
#define SERVER_DISCOVERY                                                                           \
    MCP_DISCOVERY("Authorization Server Metadata Discovery",                                       \
                  "authorization-server-metadata-discovery")

const struct rule rules_discovery[] = {
    {"login-completes", MUST, check_login, RESOURCE_DISCOVERY,
     "On a 401, discover the authorization server, get a token and repeat the request with it."},
    {"single-login", SHOULD, check_single_login,
     MCP_CORE("Authorization Flow Steps", "authorization-flow-steps"),
     "Keep the token, and use it until it expires or is refused."},
    {"resource-metadata-order", MUST, check_resource_order, RESOURCE_DISCOVERY,
     "Fetch the challenge's resource_metadata. If there is none, try the well-known URL with the "
     "server's path, then the one without."},
    {"server-metadata-order", MUST, check_server_order, SERVER_DISCOVERY,
     "Try oauth-authorization-server before the issuer's path, then openid-configuration before "
     "it, then openid-configuration after it."},
    {"origin-fallback", SHOULD, check_origin_fallback, "MCP 2025-03-26, Server Metadata Discovery",
     MCP_URL "2025-03-26/basic/authorization#server-metadata-discovery",
     "To work with older servers, take the MCP server's origin for the issuer when there is no "
     "resource metadata."},
    {"resource-validated", MUST, check_resource_validated, RFC("9728", "3.3"),
     "Use resource metadata only if its resource is the MCP server that you are calling."},
    {"issuer-validated", MUST, check_issuer_validated, SERVER_DISCOVERY,
     "Use metadata only if its issuer is identical to the one from which you built its URL."},
    {0},
};
