/* /authorize with no pages: the lab's user is signed in, and presses Allow. */
#pragma once

#include "web/route.h"

/*
 * The context is the lab. This handler runs on a worker, so it reads only the lab's constant
 * fields.
 */
http_handler automatic_consent_endpoint;
