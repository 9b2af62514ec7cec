/* OAuth 2.1 §4.2. Only a client that an administrator added may get a token without a user. */
#include "authz/token/token.h"

struct machine_token {
    struct grant grant;
    struct minted minted;
    struct issue *issue;
};

static struct oauth_error send_once_stored(const struct client_request *request, void *context)
{
    const struct machine_token *token = context;
    enum issue_outcome outcome = store_await_issue(token->issue);
    if (outcome == ISSUE_DONE)
        token_send(request, &token->minted, NULL);
    return token_check_outcome(request->arena, outcome, "the client");
}

struct oauth_error token_issue_to_machine(const struct client_request *request,
                                          client_request_handler *last_check)
{
    const struct client *client = &request->client;
    const struct service *service = client_service(request->policy, client);
    if (!service)
        return unauthorized_client(
            "the client's service is no longer served here, or is now another command or upstream");
    struct machine_token *token = arena_new(request->arena, sizeof *token);
    token->grant = (struct grant){
        .principal.client_id = client->id,
        .service = service->name,
        .binding = service->binding,
        .scope = client->scope,
    };
    if (!service_scopes_allowed(service, &token->grant.principal))
        return unauthorized_client("the client's service needs a user");

    struct oauth_error error = access_token_mint(
        request, &token->grant, form_value(&request->form, "scope"), &token->minted);
    if (!error.code && last_check)
        error = last_check(request);
    if (error.code)
        return error;
    if (client->workload.issuer)
        token->minted.record.basis =
            arena_format(request->arena, "for the workload %s of %s", client->workload.subject,
                         client->workload.issuer);
    token->issue =
        store_begin_issue_to_machine(request->authz->store, request->arena, &token->minted.record);
    client_request_defer(request, send_once_stored, token);
    return OAUTH_OK;
}

struct oauth_error grant_client_credentials(const struct client_request *request)
{
    if (!client_is_machine(&request->client))
        return unauthorized_client(
            "client_credentials is for clients made by `postern client add --service`");
    return token_issue_to_machine(request, NULL);
}
