/* The handlers of second factors that page_routes.c routes to. */
#pragma once

#include "web/route.h"

http_handler second_step_page;   /* GET /login/second-factor */
http_handler second_step_submit; /* POST /login/second-factor */
http_handler passkey_sign_in;    /* POST /login/passkey */

http_handler add_totp_page;      /* GET /account/totp */
http_handler add_totp_submit;    /* POST /account/totp */
http_handler add_passkey_page;   /* GET /account/passkey */
http_handler add_passkey_submit; /* POST /account/passkey */
