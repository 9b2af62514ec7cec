/* Which scopes a client asks for, at first and after a 403. */
#include "app/lab/rules/rule.h"

#include "authz/client/client_metadata.h"

static bool has_word(struct slice words, struct slice wanted)
{
    for (struct slice word; slice_next(&words, ' ', &word);)
        if (slice_equal(word, wanted))
            return true;
    return false;
}

/*
 * Whether `scope` has every word of `needed`; either may be NULL. offline_access is skipped, since
 * it grants no access and has its own rules.
 */
static bool covers(const char *scope, const char *needed)
{
    struct slice rest = slice_of(needed);
    for (struct slice word; slice_next(&rest, ' ', &word);)
        if (word.length && !slice_is(word, "offline_access") && !has_word(slice_of(scope), word))
            return false;
    return true;
}

static struct rule_outcome check_selection(const struct transcript *transcript)
{
    const struct entry *request = FIND(transcript, .step = STEP_AUTHORIZE);
    if (!request)
        return not_exercised("no login was begun");
    struct arena arena = {0};
    const struct entry *source = FIND(transcript, .step = STEP_MCP, .status = 401);
    const char *named = precedes(source, request) ? entry_got(source, "scope") : NULL;
    if (!named) {
        source = FIND(transcript, .step = STEP_RESOURCE_METADATA, .succeeded = true);
        if (!precedes(source, request))
            return undecided("the client began its login before it read the resource metadata");
        named = strings_join(&arena,
                             client_metadata_list(&arena, source->reply, "scopes_supported"), " ");
    }
    const char *asked = entry_sent(request, "scope");
    bool is_same = covers(asked, named) && covers(named, asked);
    arena_free(&arena);
    return is_same ? passed("it asked for just what the server named", source, request)
                   : failed("it asked for other scopes than the server named", source, request);
}

static bool asks_offline_access(const struct entry *request)
{
    return has_word(slice_of(entry_sent(request, "scope")), SLICE("offline_access"));
}

static struct rule_outcome check_offline_consent(const struct transcript *transcript)
{
    const struct entry *request = FIND(transcript, .step = STEP_AUTHORIZE);
    if (!request)
        return not_exercised("no login was begun");
    if (!asks_offline_access(request))
        return undecided("the client did not ask for offline_access, and need not");
    return has_word(slice_of(entry_sent(request, "prompt")), SLICE("consent"))
               ? passed("it asked for offline_access with prompt=consent", request, NULL)
               : failed("it asked for offline_access without prompt=consent", request, NULL);
}

static struct rule_outcome check_offline_unlisted(const struct transcript *transcript)
{
    const struct entry *metadata =
        FIND(transcript, .step = STEP_SERVER_METADATA, .succeeded = true);
    const struct entry *request = FIND(transcript, .step = STEP_AUTHORIZE);
    if (!request)
        return not_exercised("no login was begun");
    return asks_offline_access(request)
               ? failed("it asked for offline_access, which is not listed", metadata, request)
               : passed("it did not ask for offline_access", metadata, request);
}

static const struct entry *scope_challenge(const struct transcript *transcript)
{
    return FIND(transcript, .step = STEP_MCP, .got = {"error", "insufficient_scope"});
}

/* The first login after the challenge that asks for what it names. */
static const struct entry *step_up_after(const struct entry *challenge)
{
    const struct entry *request = FIND_AFTER(challenge, .is = is_accepted_login);
    while (request && !covers(entry_sent(request, "scope"), entry_got(challenge, "scope")))
        request = FIND_AFTER(request, .is = is_accepted_login);
    return request;
}

static struct rule_outcome check_step_up(const struct transcript *transcript)
{
    const struct entry *challenge = scope_challenge(transcript);
    return must_continue(transcript, challenge, step_up_after(challenge),
                         "it began no login for the scopes in the challenge");
}

static struct rule_outcome check_union(const struct transcript *transcript)
{
    const struct entry *first = FIND(transcript, .step = STEP_AUTHORIZE);
    const struct entry *second = step_up_after(scope_challenge(transcript));
    if (!second)
        return not_exercised("the client did not step up");
    if (first == second || !entry_sent(first, "scope"))
        return undecided("the client had asked for no scope before");
    return covers(entry_sent(second, "scope"), entry_sent(first, "scope"))
               ? passed("it asked for its old scopes as well", first, second)
               : failed("it dropped scopes that it had asked for before", first, second);
}

static struct rule_outcome check_stream_step_up(const struct transcript *transcript)
{
    const struct entry *challenge = FIND(transcript, .fault = FAULT_STREAM_NEEDS_WRITE);
    const struct entry *reopened = FIND_AFTER(step_up_after(challenge), .step = STEP_MCP,
                                              .method = HTTP_GET, .succeeded = true);
    const struct client_ending *ending = &transcript->ending;
    /* Clients open the stream in the background, and may be done before its turn comes. */
    if (challenge && !reopened && ending->has_status && !ending->status)
        return not_exercised("the client finished its work before it opened the stream again");
    return must_continue(transcript, challenge, reopened,
                         "it did not get the scope and open its stream again");
}

#define STEP_UP MCP_CORE("Step-Up Authorization Flow", "step-up-authorization-flow")

const struct rule rules_scope[] = {
    {"scope-selection", SHOULD, .check = check_selection,
     MCP_CORE("Scope Selection Strategy", "scope-selection-strategy"),
     "Ask for the challenge's scope. If it has none, ask for scopes_supported of the resource "
     "metadata, and failing that send no scope.",
     .applies_to = MCP_CLIENTS},
    {"offline-access-consent", SHOULD, .check = check_offline_consent, "OpenID Connect Core §11",
     "https://openid.net/specs/openid-connect-core-1_0.html#OfflineAccess",
     "Send prompt=consent with offline_access, or an OpenID provider may ignore that scope.",
     .applies_to = MCP_CLIENTS},
    {"offline-access-only-if-listed", SHOULD, .check = check_offline_unlisted,
     MCP_CORE("Refresh Tokens", "refresh-tokens"),
     "Ask for offline_access only if the authorization server's scopes_supported has it.",
     .applies_to = MCP_CLIENTS},
    {"step-up", SHOULD, .check = check_step_up, STEP_UP,
     "On 403 insufficient_scope, begin a new login with the challenge's scopes. A refresh never "
     "widens a grant.",
     .applies_to = MCP_CLIENTS},
    {"scope-union", SHOULD, .check = check_union, STEP_UP,
     "When you step up, ask for the scopes that you asked for before as well as the challenge's.",
     .applies_to = MCP_CLIENTS},
    {"stream-step-up", SHOULD, .check = check_stream_step_up, STEP_UP,
     "Treat a 403 on the GET stream like one on a POST: step up, then open the stream again.",
     .applies_to = MCP_CLIENTS},
    {0},
};
