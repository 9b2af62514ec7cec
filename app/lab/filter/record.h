/* Writes an exchange into its transcript entry, with the secrets redacted. */
#pragma once

#include "app/lab/filter/exchange.h"

/* Before any fault has touched the request. `path` is as the client sent it. */
void record_request(struct lab_exchange *exchange, const char *path);

/* After every fault has touched the reply. */
void record_reply(struct lab_exchange *exchange);
