/* The fields of new_password.html, on the pages that a link leads to. */
#pragma once

#include "authz/login/page_request.h"

/*
 * Whether the form's password may be chosen. If not, this sets the value `password_problem`. A
 * browser insists on `repeated_password`, but a script need not send it.
 */
bool new_password_check(struct page_request *page);

/*
 * Its hash. NULL if the handler has to return: the request is moving to LANE_PASSWORD, or has been
 * answered with an error.
 */
const char *new_password_hash(struct page_request *page);
