/* The scenarios of DPoP (RFC 9449) and of pushed requests (RFC 9126). */
#include "app/lab/scenario.h"

static bool uses_dpop(const struct transcript *transcript)
{
    return FIND(transcript, .is = entry_has_proof) != NULL;
}

static bool uses_pushing(const struct transcript *transcript)
{
    return FIND(transcript, .is = entry_is_push) != NULL;
}

static const struct feature dpop = {"the client did not use DPoP, which is optional", uses_dpop};
static const struct feature pushing = {"the client did not push its request, which is optional",
                                       uses_pushing};

#define ONE_REFRESH FAULT_TOKEN_SHORT, FAULT_EXPIRED, FAULT_EXPIRE_ONCE
#define PUSH_REQUIRED FAULT_SERVER_PUSH_ONLY, FAULT_PUSH_REQUIRED

/* clang-format off */
const struct scenario scenarios_dpop[] = {
    {"dpop", "postern:dpop:proof",
     "Requires DPoP", "Send a new and valid proof with each request",
     "dpop-proof-valid dpop-proof-fresh dpop-scheme", .faults = {FAULT_DPOP_REQUIRED},
     .optional = &dpop},
    {"dpop-refresh", "postern:dpop:refresh",
     "Requires DPoP, and issues a token that lasts a second", "Refresh with the same key",
     "dpop-key-kept", .faults = {FAULT_DPOP_REQUIRED, ONE_REFRESH}, .optional = &dpop},
    {"dpop-token-nonce", "postern:dpop:token-nonce",
     "Demands a nonce at the token endpoint", "Try again with it",
     "dpop-token-nonce-used", .faults = {FAULT_DPOP_REQUIRED, FAULT_DPOP_TOKEN_NONCE},
     .optional = &dpop},
    {"dpop-new-nonce", "postern:dpop:new-nonce",
     "Sends another nonce along with the token", "Use that one for the refresh",
     "dpop-new-nonce-used",
     .faults = {FAULT_DPOP_REQUIRED, FAULT_DPOP_TOKEN_NONCE, FAULT_DPOP_NEW_NONCE, ONE_REFRESH},
     .optional = &dpop},
    {"dpop-resource-nonce", "postern:dpop:resource-nonce",
     "Demands a nonce at the MCP server", "Try again with it",
     "dpop-resource-nonce-used", .faults = {FAULT_DPOP_REQUIRED, FAULT_DPOP_RESOURCE_NONCE},
     .optional = &dpop},

    {"pushed-request", "postern:par:request-uri",
     "Requires pushed requests", "Push, and log in with the request_uri",
     "request-uri-used", .faults = {PUSH_REQUIRED}, .optional = &pushing},
    {"pushed-request-refused", "postern:par:error",
     "Refuses the pushed request", "Stop, and show the error",
     "push-error-reported", .faults = {PUSH_REQUIRED, FAULT_PUSH_REFUSED}, .optional = &pushing},
    {0},
};
/* clang-format on */
