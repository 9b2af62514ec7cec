/* Cancel on the sign-in page of an app, which ends its authorization request. */
#include "authz/authorize/authorization_reply.h"
#include "authz/authorize/authorize.h"
#include "authz/login/sign_in.h"
#include "web/page.h"

/* Nobody has signed in, so the browser goes back only to a safe address (RFC 9700 §4.11.2). */
void authorize_cancel(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct page_request page;
    if (!sign_in_begin_form(&page, context, request, response))
        return;
    struct authorization authorization;
    struct oauth_error error = authorization_unseal(&page, &authorization);
    if (error.code) {
        authorization_show_error(&page, &authorization, error);
        return;
    }
    page_set_flag(page.values, "cancelled", true);
    authorization_send_error(&page, &authorization, access_denied("the user cancelled signing in"));
}
