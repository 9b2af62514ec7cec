/*
 * The headers of a request to an upstream. All of them are made here from the configuration and
 * the message: nothing of the client's own request, and least of all its token, is passed on.
 */
#pragma once

#include "core/base/url.h"
#include "mcp/backend/channel/assertions.h"
#include "mcp/backend/channel/channel.h"
#include "mcp/backend/channel/header_list.h"

/* What every request to one upstream has in common. */
struct header_source {
    struct assertions *assertions;
    struct assertion_target target;
    struct url url;
    struct header_list configured;
    const char *cookies; /* the configured Cookie header, which libcurl adds its own to */
};

/* `source` lasts as long as `arena`. */
bool header_source_init(struct header_source *source, struct arena *arena,
                        const struct channel_options *options, struct error *error);

/*
 * Whether `text` repeats what may be a credential: the last word of a configured header, the value
 * of a configured cookie or of the URL's query, or a long segment of its path.
 */
bool header_source_is_quoted(const struct header_source *source, struct slice text);

/* The configured headers and who is acting, where `principal` may be NULL for nobody. */
struct header_list headers_new(const struct header_source *source,
                               const struct principal *principal);

/* Those of the per-request era, which repeat a part of the message. */
void headers_add_from_message(struct header_list *headers, const struct message_info *info);
