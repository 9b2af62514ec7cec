#include "app/lab/automatic_consent.h"

#include "app/lab/lab.h"
#include "authz/authorize/authorization_reply.h"
#include "authz/authorize/authorize.h"
#include "authz/authorize/consent.h"

/*
 * Any web page can register a client and send the browser here. That is harmless with throw-away
 * notes. But a code for the user's own server must not leave this machine unless the user consents.
 */
static bool may_consent(const struct lab *lab, const struct authorization *authorization)
{
    return authorization->service &&
           (lab->serves_notes_only || authorization->target.kind == REDIRECT_LOOPBACK);
}

static void allow(struct page_request *page, const struct authorization *authorization)
{
    struct consent consent;
    if (!page_request_store_answered(page, consent_load(page, authorization, &consent)))
        return;
    scope_set scopes = consent_suggested(&consent);
    struct approval approval = consent_approval(page, &consent, scopes);
    const char *code = consent_code(page, &consent, &approval);
    enum store_result result =
        scopes ? store_create_code(page->authz->store, page->arena, &approval, code)
               : STORE_NOT_FOUND;
    if (result == STORE_OK)
        authorization_send_code(page, authorization, code);
    else if (page_request_store_answered(page, result))
        authorization_send_error(page, authorization,
                                 access_denied("the lab's user cannot grant this"));
}

void automatic_consent_endpoint(void *context, const struct http_request *request,
                                struct http_response *response)
{
    const struct lab *lab = context;
    struct authz *authz = server_authz(lab->server);
    struct page_request page;
    struct authorization authorization;
    if (!page_request_begin(&page, authz, request, response))
        return;
    struct oauth_error error = authorization_read(&page, &authorization);
    if (response->moved)
        return;
    page.user = &lab->fixtures.user;
    if (error.code)
        authorization_send_error(&page, &authorization, error);
    else if (may_consent(lab, &authorization))
        allow(&page, &authorization);
    else
        authorize_endpoint(authz, request, response);
}
