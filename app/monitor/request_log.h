/*
 * A line in the log for each request. A client may put a secret anywhere, so no text that it chose
 * is copied: no query, no header, and of the path only what postern or its configuration names.
 */
#pragma once

#include "core/base/log.h"
#include "web/observer.h"

void request_log_write(const struct log *log, const struct http_answer *answer);
