/* The last failed attempts to connect, each with its cure. */
#include "app/doctor/doctor.h"
#include "app/monitor/attempts.h"
#include "core/base/utc.h"
#include "store/audit/attempts.h"
#include "web/fetch.h"

#include <stdio.h>
#include <string.h>

/* The first row that matches an attempt is used. NULL and 0 match anything. */
static const struct remedy {
    const char *step;
    int64_t status;
    const char *code;
    const char *cure;
} remedies[] = {
    {NULL, 503, NULL, "the server was busy or its database locked; see its log at that time"},
    {NULL, 413, NULL, "raise limits.messageBytes for a call, or limits.formBytes for the rest"},
    {STEP_HOST, 0, NULL, "give the client the public URL, and have the proxy pass Host on"},
    {STEP_URL, 0, NULL, "give the client a service's whole URL, as the home page shows it"},
    {"discovery", 0, NULL, "give the client a service's whole URL, as the home page shows it"},
    {"register", 0, NULL,
     "allow its redirect URI under \"registration\", or register it with postern client add"},
    {"sign_in", 429, NULL, "wait; behind a proxy, check \"trustedProxies\""},
    {"sign_in", 0, NULL,
     "the audit log has the cause under signin.failed; postern user passwd or user reset "
     "replaces a lost password"},
    {NULL, 0, "invalid_client",
     "remove the server from the client and add it again; for a client that you registered, check "
     "its id and secret"},
    {NULL, 0, "invalid_target",
     "give the client a service's URL exactly as the home page shows it"},
    {NULL, 0, "access_denied", "add the user to the service's \"allow\""},
    {"authorize", 0, NULL,
     "start the login again from the client; its redirect URI must be one that it registered"},
    {NULL, 0, "invalid_grant",
     "sign in again from the client; the audit log says why a grant was revoked"},
    {"mcp", 0, "invalid_token",
     "a client refreshes by itself; if this repeats, sign in again or make a new personal token. "
     "An account that is not allowed needs a place in the service's \"allow\""},
    {"mcp", 0, "insufficient_scope",
     "allow it on /account, or sign in again and tick that scope on the consent page"},
    {"mcp", 0, "forbidden_origin", "if you trust that site, add it to \"allowedOrigins\""},
    {"mcp", 404, NULL, "the session has ended; restart the client if it does not open another"},
    {"mcp", 429, NULL, "the client keeps too many calls open; see limits.callsPerUser"},
    {"mcp", 0, NULL, "set the client to Streamable HTTP, not SSE, and update it"},
    {NULL, 0, NULL, "the client's request is at fault; update it, or tell its makers this message"},
};

static bool fits(const struct remedy *remedy, const struct failed_attempt *attempt)
{
    return (!remedy->step || text_equal(remedy->step, attempt->step)) &&
           (!remedy->status || remedy->status == attempt->status) &&
           (!remedy->code || text_equal(remedy->code, attempt->code));
}

static const char *cure_for(const struct failed_attempt *attempt)
{
    if (strstr(attempt->problem, FETCH_UNREACHED))
        return "the server's log has the cause. With no way out to the internet, " FETCH_CURE;
    const struct remedy *remedy = remedies;
    while (!fits(remedy, attempt))
        remedy++;
    return remedy->cure;
}

static void show_attempt(struct arena *arena, const struct failed_attempt *attempt)
{
    const char *times =
        attempt->times > 1 ? arena_format(arena, ", %lld times", (long long)attempt->times) : "";
    verdict_print(arena_format(arena, "%lld", (long long)attempt->status), attempt->step,
                  arena_format(arena, "%s%s%s", attempt->code, *attempt->code ? ": " : "",
                               *attempt->problem ? attempt->problem : "refused"));
    verdict_print("", "      last:",
                  arena_format(arena, "%s UTC from %s (%s)%s", utc_text(arena, attempt->at),
                               attempt->peer, *attempt->agent ? attempt->agent : "no User-Agent",
                               times));
    verdict_print_cure(cure_for(attempt));
}

void doctor_show_attempts(struct doctor *doctor, struct store *store)
{
    struct failed_attempts attempts;
    if (store_list_attempts(store, doctor->arena, &attempts) != STORE_OK) {
        verdict_fail(&doctor->verdicts, "attempts", "the database cannot be read",
                     "see the cause above; restore a backup if it is damaged");
        return;
    }
    puts(attempts.count ? "\nThe last failed attempts to connect. Anyone can cause one, and choose "
                          "the words that it quotes."
                        : "\nNo attempt to connect has failed in the last week.");
    for (size_t i = 0; i < attempts.count; i++)
        show_attempt(doctor->arena, &attempts.items[i]);
}
