/* A user's connections, as their account page and their admin page list them. */
#pragma once

#include "authz/login/page_request.h"

/* Sets the values of connections.html. False if the request has been answered. */
bool connections_describe(struct page_request *page, const struct user *owner);

/* Handles Disconnect for the form's `service`, and leads to `url`. */
void connections_disconnect(struct page_request *page, const struct user *owner, const char *url);
