/* Reads what an instance sends: settles requests, and reports all other messages. */
#pragma once

#include "core/base/slice.h"

/* The `received` event of the instance's channel. */
void inbound_receive(void *context, struct slice text, bool oversized, int64_t stream);
