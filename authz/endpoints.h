/* The handlers behind authz_endpoint_routes(). The context of each is the `struct authz`. */
#pragma once

#include "authz/authz.h"

#define METADATA_PATH "/.well-known/oauth-authorization-server"

http_handler metadata_endpoint;
http_handler jwks_endpoint;
http_handler register_endpoint;
http_handler registration_endpoint;
http_handler push_endpoint;
http_handler token_endpoint;
http_handler revoke_endpoint;
http_handler introspect_endpoint;
