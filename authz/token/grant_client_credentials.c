/* OAuth 2.1 §4.2. Only a client that an administrator added may get a token without a user. */
#include "authz/token/token.h"

struct oauth_error token_issue_to_machine(const struct client_request *request,
                                          client_request_handler *last_check)
{
    const struct client *client = &request->client;
    const struct service *service = client_service(request->policy, client);
    if (!service)
        return unauthorized_client(
            "the client's service is no longer served here, or is now another command or upstream");
    const struct grant grant = {
        .principal.client_id = client->id,
        .service = service->name,
        .binding = service->binding,
        .scope = client->scope,
    };
    if (!service_scopes_allowed(service, &grant.principal))
        return unauthorized_client("the client's service needs a user");

    struct minted minted;
    struct oauth_error error =
        access_token_mint(request, &grant, form_value(&request->form, "scope"), &minted);
    if (!error.code && last_check)
        error = last_check(request);
    if (error.code)
        return error;
    if (client->workload.issuer)
        minted.record.basis = arena_format(request->arena, "for the workload %s of %s",
                                           client->workload.subject, client->workload.issuer);
    return token_issue(request, FROM_MACHINE, &minted, "the client");
}

struct oauth_error grant_client_credentials(const struct client_request *request)
{
    if (!client_is_machine(&request->client))
        return unauthorized_client(
            "client_credentials is for clients made by `postern client add --service`");
    return token_issue_to_machine(request, NULL);
}
