/* The audit log. It never holds a secret, nor the arguments of a call. */
#pragma once

#include "store/store.h"

/* Every member but `event` may be NULL. */
struct audit_event {
    const char *event; /* "token.issued": a noun, a dot and what happened */
    const char *user;  /* the name */
    const char *client_id;
    const char *service;
    const char *detail;
};

/*
 * Queued, so the event loop may call it. An operation that writes anyway audits itself. A flood of
 * events named "*.refused" or "*.failed" is only counted.
 */
void store_audit_later(struct store *store, const struct audit_event *event);

/* Queues a summary row for each count that is old enough, or for every count if `all` is set. */
void store_audit_counts(struct store *store, bool all);
