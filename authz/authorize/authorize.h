/*
 * The authorization endpoint (OAuth 2.1 §4.1) and the steps that follow it:
 *
 *   GET /authorize   checks the request, then goes on as GET /consent does
 *   GET /consent     asks for a sign-in, a service or consent, whichever is first lacking
 *   POST /consent    the user's answer
 *
 * However the user signs in, they come back through GET /consent.
 */
#pragma once

#include "web/route.h"

http_handler authorize_endpoint;
http_handler authorize_resume;
http_handler authorize_cancel; /* POST /login/cancel */
http_handler authorize_decide;
