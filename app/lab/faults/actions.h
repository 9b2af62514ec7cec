/* The definition of a fault, and the actions that faults are built from. */
#pragma once

#include "app/lab/filter/exchange.h"

/* Returns whether the action took effect. If so, the transcript entry records the fault. */
typedef bool fault_action(struct lab_exchange *exchange);

struct fault_definition {
    enum step step; /* STEP_AUTHORIZE includes a callback from the consent page */
    const char *note;
    fault_action *on_request;
    /* These two apply to a success, a callback or a challenge, and never to another error. */
    const char *patch; /* JSON members to set in the reply; null removes one */
    fault_action *on_reply;

    unsigned times; /* in one run; 0 for always */
    bool on_refresh_only;
    enum place place;
    unsigned status;
    const char *error;
};

/* fault.c: applies the scenario's faults, in their order, until one answers the request. */
void faults_on_request(struct lab_exchange *exchange);
void faults_on_reply(struct lab_exchange *exchange);

/* Whether the fault has struck as many `times` as it may. */
bool fault_is_used_up(const struct lab *lab, enum fault fault);

/* grants.c */
fault_action fault_refuse_poll, fault_refuse_assertion, fault_exchange_id_token;

/* If the request is a device's poll, the lab's user allows it first, unless a person has to. */
void lab_allow_device(struct lab_exchange *exchange);

/* dpop.c */
fault_action fault_require_proof, fault_announce_dpop, fault_require_nonce, fault_renew_nonce,
    fault_require_push, fault_refuse_push;

/* expiry.c */
fault_action fault_shorten_token, fault_outlast_token, fault_refuse_expired,
    fault_wait_at_second_issuer;

/* actions.c: actions on a request. */
fault_action fault_refuse, fault_serve_html, fault_serve_at_one_place, fault_require_resource,
    fault_register_method, fault_require_method, fault_revoke_grants, fault_reject_client,
    fault_swap_refresh_token, fault_refuse_token, fault_refuse_call, fault_call_needs_write,
    fault_stream_needs_write, fault_revoke_between_calls, fault_move_between_calls;

/* actions.c: actions on a reply. */
fault_action fault_point_to_odd_url, fault_list_write_scope, fault_list_offline_access,
    fault_list_one_method, fault_name_second_issuer, fault_add_slash_to_iss,
    fault_hide_refresh_token, fault_drop_connection;
