/* Demands for DPoP (RFC 9449) and for pushed requests (RFC 9126). The server checks the proofs. */
#include "app/lab/faults/actions.h"

#include "core/base/json.h"

#include <inttypes.h>

bool fault_require_proof(struct lab_exchange *exchange)
{
    if (exchange->entry->step != STEP_TOKEN || exchange->entry->proof)
        return false;
    lab_exchange_refuse(exchange, 400, "invalid_dpop_proof", "this server requires DPoP");
    return true;
}

/* A challenge that has `algs` is written in the DPoP scheme. */
bool fault_announce_dpop(struct lab_exchange *exchange)
{
    json_t *reply = exchange->reply;
    if (exchange->entry->step == STEP_RESOURCE_METADATA)
        return json_object_set_new(reply, "dpop_bound_access_tokens_required", json_true()) == 0;
    return exchange->entry->step == STEP_MCP && !json_object_get(reply, "algs") &&
           json_object_set_new(reply, "algs", json_string("ES256 RS256 PS256 EdDSA")) == 0;
}

/* A client that has kept a nonce from an earlier run is asked all the same. */
static const char *nonce_of(const struct lab_exchange *exchange, bool is_renewed)
{
    return arena_format(exchange->arena, "nonce-%" PRIu64 "-%u-%s", exchange->serial,
                        exchange->entry->run, is_renewed ? "second" : "first");
}

bool fault_require_nonce(struct lab_exchange *exchange)
{
    const struct entry *entry = exchange->entry;
    const char *nonce = nonce_of(exchange, exchange->lab->state.applied[FAULT_DPOP_NEW_NONCE]);
    if (!entry->proof || text_equal(json_member_text(entry->proof, "nonce"), nonce))
        return false;
    bool is_resource = entry->step == STEP_MCP;
    lab_exchange_refuse(exchange, is_resource ? 401 : 400, "use_dpop_nonce",
                        "the DPoP proof must have the nonce in the DPoP-Nonce header");
    http_add_header(exchange->response, "DPoP-Nonce", nonce);
    if (is_resource)
        http_add_header(exchange->response, "WWW-Authenticate",
                        "DPoP error=\"use_dpop_nonce\", algs=\"ES256 RS256 PS256 EdDSA\"");
    return true;
}

bool fault_renew_nonce(struct lab_exchange *exchange)
{
    http_add_header(exchange->response, "DPoP-Nonce", nonce_of(exchange, true));
    return true;
}

bool fault_require_push(struct lab_exchange *exchange)
{
    if (entry_is_push(exchange->entry))
        return false;
    lab_exchange_refuse(exchange, 400, "invalid_request", "this server requires pushed requests");
    return true;
}

bool fault_refuse_push(struct lab_exchange *exchange)
{
    return entry_is_push(exchange->entry) && fault_refuse(exchange);
}
