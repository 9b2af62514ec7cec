/*
 * The device authorization grant (RFC 8628).
 *
 *   POST /device_authorization   a device gets its two codes
 *   GET and POST /device         a person enters the user code, signs in, and goes on to /consent
 *
 * authz/authorize/device_answer.c takes the answer, and authz/token/grant_device_code.c the polls.
 */
#pragma once

#include "web/route.h"

#define DEVICE_SECONDS 600
#define DEVICE_INTERVAL_SECONDS 5

http_handler device_authorization_endpoint;
http_handler device_page;
http_handler device_submit;
