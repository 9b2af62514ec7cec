#include "authz/authorize/device_answer.h"

#include "authz/authorize/authorization_reply.h"
#include "authz/authorize/consent_page.h"
#include "store/audit/audit.h"

struct oauth_error device_answer_load(const struct page_request *page,
                                      struct authorization *authorization)
{
    struct device_request *device = arena_new(page->arena, sizeof *device);
    enum store_result result =
        store_find_device_request(page->authz->store, page->arena, authorization->id, NULL, device);
    if (store_is_unavailable(result))
        return oauth_store_unavailable();
    if (result != STORE_OK)
        return invalid_request("this request is no longer known; start again on the device");
    authorization->device = device;
    return client_check_device_grant(page->request->policy, &authorization->client);
}

/*
 * Whoever enters a code could pass the address of its consent page on. For any other account it is
 * no more than the device's own link, which fills the field in.
 */
bool device_answer_may_ask(struct page_request *page, const struct authorization *authorization)
{
    const struct device_request *device = authorization->device;
    const char *user_id = page->user ? page->user->id : NULL;
    if (!device)
        return true;
    if (text_equal(user_id, device->answered_by))
        consent_page_send_device_answer(page, authorization);
    else if (device->answered_by)
        authorization_show_error(
            page, authorization,
            invalid_request("this code has been used; start again on the device"));
    else if (user_id && !text_equal(user_id, authorization->entered_by))
        http_redirect(page->response,
                      arena_format(page->arena, "/device?user_code=%s", authorization->user_code));
    else
        return true;
    return false;
}

static void conclude(struct page_request *page, const struct authorization *authorization,
                     enum store_result result, const char *event)
{
    struct audit_event row = {
        .event = event,
        .user = page->user->name,
        .client_id = authorization->client.id,
        .service = authorization->service ? authorization->service->name : NULL,
        .detail = arena_format(page->arena, "the device asked from %s; answered from %s",
                               authorization->device->address,
                               address_text(page->arena, &page->request->peer)),
    };
    if (result == STORE_OK)
        store_audit_later(page->authz->store, &row);
    if (result == STORE_NOT_FOUND)
        authorization_show_error(page, authorization,
                                 access_denied("the account or the client has been disabled"));
    else if (page_request_store_answered(page, result))
        http_redirect(page->response, authorization_resume_path(page, authorization));
}

enum store_result device_answer_allow(struct page_request *page,
                                      const struct authorization *authorization,
                                      const struct approval *approval)
{
    enum store_result result =
        store_allow_device(page->authz->store, page->arena, authorization->id, approval);
    conclude(page, authorization, result, "device.allowed");
    return result;
}

void device_answer_deny(struct page_request *page, const struct authorization *authorization)
{
    conclude(page, authorization,
             store_deny_device(page->authz->store, authorization->id, page->user->id),
             "consent.denied");
}
