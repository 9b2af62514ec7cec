/* The pages on which a signed-in user decides about an authorization request. */
#pragma once

#include "authz/authorize/consent.h"

/* `ticked` are the boxes that start out selected. */
void consent_page_send(struct page_request *page, unsigned status, const struct consent *consent,
                       scope_set ticked);

/* For a repeated Allow whose code the client has redeemed, and so must not receive again. */
void consent_page_send_connected(struct page_request *page,
                                 const struct authorization *authorization);

/* For a device's request that this user has answered. */
void consent_page_send_device_answer(struct page_request *page,
                                     const struct authorization *authorization);

/* For a request that names no service: asks which of those that the user may use is meant. */
void consent_page_ask_service(struct page_request *page, const struct authorization *authorization);
