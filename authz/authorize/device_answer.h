/*
 * How the consent for a device (RFC 8628 §3.3) differs: there is no address to go back to, so the
 * answer is stored for the device's next poll, and the user sees what they answered.
 */
#pragma once

#include "authz/authorize/authorization.h"
#include "store/oauth/devices.h"

/* Sets `device`, if the request still stands and its client may still use the grant. */
struct oauth_error device_answer_load(const struct page_request *page,
                                      struct authorization *authorization);

/* False, having replied, if a device's request has its answer or another account entered it. */
bool device_answer_may_ask(struct page_request *page, const struct authorization *authorization);

/* Each stores the answer unless there is one, and leads to the page that shows it. */
enum store_result device_answer_allow(struct page_request *page,
                                      const struct authorization *authorization,
                                      const struct approval *approval);
void device_answer_deny(struct page_request *page, const struct authorization *authorization);
