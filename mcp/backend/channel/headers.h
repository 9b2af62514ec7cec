/*
 * The headers of a request to an upstream. All of them are made here from the configuration and
 * the message: nothing of the client's own request, and least of all its token, is passed on.
 */
#pragma once

#include "core/base/url.h"
#include "mcp/backend/channel/channel.h"

#include <curl/curl.h>

#define HEADER_USER "X-Forwarded-User"
#define HEADER_ASSERTION "X-Postern-Assertion"

/*
 * The assertion is signed by the key of our access tokens, so it differs from one in all that a
 * server might check: its type, an audience that is no service's URL, and no client_id or scope.
 */
#define ASSERTION_TYPE "postern-assertion+jwt"
#define ASSERTION_AUDIENCE_PREFIX "postern-backend:"
#define ASSERTION_SECONDS 60

/* What every request to one upstream has in common. */
struct header_source {
    const struct mcp_environment *environment;
    const char *issuer;
    const char *audience;
    const char *service;
    struct url url;
    struct strings configured; /* whole lines */
    const char *cookies;       /* the configured Cookie header, which libcurl adds its own to */
};

bool header_source_init(struct header_source *source, struct arena *arena,
                        const struct channel_options *options, struct error *error);

/*
 * Whether `text` repeats what may be a credential: the last word of a configured header, the value
 * of a configured cookie or of the URL's query, or a long segment of its path.
 */
bool header_source_is_quoted(const struct header_source *source, struct slice text);

/* The configured headers and who is acting, where `principal` may be NULL for nobody. */
struct curl_slist *headers_new(const struct header_source *source,
                               const struct principal *principal);

/* Does nothing for a NULL value, or one that a header cannot hold. */
void headers_add(struct curl_slist **headers, const char *name, const char *value);

/* Those of the per-request era, which repeat a part of the message. */
void headers_add_from_message(struct curl_slist **headers, const struct message_info *info);
