/* The first account, created in a browser by whoever can read the server's output. */
#pragma once

#include "authz/authz.h"

/*
 * "ISSUER/setup?token=...", which works once and for an hour, and ends any earlier link.
 * NULL if there is an account already, or if the database failed and has logged why.
 */
const char *setup_link_create(struct authz *authz, struct arena *arena, const char *issuer);

http_handler setup_page;   /* GET /setup */
http_handler setup_submit; /* POST /setup */
