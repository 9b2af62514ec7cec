/* Client ID Metadata Documents (draft-ietf-oauth-client-id-metadata-document-00). */
#pragma once

#include "authz/authz.h"
#include "authz/oauth_error.h"

/* Whether the id is meant as a URL. The ids that we hand out hold no colon. */
bool cimd_is_url(const char *client_id);

/* §3. Why `client_id` cannot name a document; or NULL, having set `host`. */
const char *cimd_url_problem(struct arena *arena, const char *client_id, const char **host);

/* Why no client could use this document if it were pinned; or NULL. */
const char *cimd_pin_problem(struct arena *arena, const char *client_id, const json_t *document);

/*
 * Ensures that the store has a copy of the document that is recent enough to start an
 * authorization. May move the request to LANE_OUTBOUND.
 */
struct oauth_error cimd_update(struct authz *authz, const struct http_request *request,
                               struct http_response *response, const char *client_id);
