/*
 * Tokens that expire at the same point of a run, whatever the client's speed.
 *
 * The client is told that its token lasts a second, and the server goes on accepting it until a
 * call has been made with it. The lab holds that call for a second, serves it, and refuses the
 * token from then on. So a slow client is never refused a token that it has yet to use, and a
 * client that goes by expires_in is never refused one that it may take to be good.
 */
#include "app/lab/faults/actions.h"

#include "mcp/gate/gate.h"
#include "web/cors.h"

bool fault_shorten_token(struct lab_exchange *exchange)
{
    const struct lab *lab = exchange->lab;
    if (exchange->entry->issuer == ISSUER_SECOND || fault_is_used_up(lab, FAULT_EXPIRE_ONCE) ||
        fault_is_used_up(lab, FAULT_EXPIRE_TWICE))
        return false;
    json_object_set_new(exchange->reply, "expires_in", json_integer(FAULT_SHORT_SECONDS));
    return true;
}

static bool was_held(const struct entry *entry)
{
    return entry->faults[FAULT_EXPIRE_ONCE] || entry->faults[FAULT_EXPIRE_TWICE];
}

/* The call that was held with this request's token, or NULL. */
static const struct entry *held_call(const struct lab_exchange *exchange)
{
    const char *token = exchange->entry->bearer;
    return token ? FIND_IN_ANY_RUN(&exchange->lab->transcript, .bearer = token, .is = was_held)
                 : NULL;
}

bool fault_outlast_token(struct lab_exchange *exchange)
{
    const struct entry *origin = exchange->entry->token_origin;
    exchange->must_wait = exchange->entry->is_call && origin && origin->faults[FAULT_TOKEN_SHORT] &&
                          !held_call(exchange);
    return exchange->must_wait;
}

bool fault_refuse_expired(struct lab_exchange *exchange)
{
    const struct entry *held = held_call(exchange);
    if (!held || !held->status)
        return false;
    cors_allow(exchange->response);
    gate_refuse(exchange->request, exchange->response, exchange->service, VERDICT_EXPIRED);
    return true;
}

/* A client that refreshes only by expires_in then has cause to do so, and knows the new issuer. */
bool fault_wait_at_second_issuer(struct lab_exchange *exchange)
{
    exchange->must_wait = exchange->entry->issuer == ISSUER_SECOND;
    return exchange->must_wait;
}
