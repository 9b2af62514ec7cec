/*
 * Which member a name belongs to, where the name does not say: a resource's URI, and the bare name
 * by which an MCP App calls a tool of its own server. No member is sent a name that it has not
 * claimed, since the name may be another member's data.
 *
 * A member claims what it lists, what its templates match and the apps of its tools (survey.h), and
 * after those the resources that its recent results linked to. Only members of which the caller
 * holds a scope count.
 */
#pragma once

#include "core/crypto/digest.h"
#include "mcp/backend/bundle/bundle.h"

#define CLAIMS_BYTES (65536 * sizeof(struct digest))

enum claim_kind {
    CLAIM_URI = 'u',
    CLAIM_APP_TOOL = 't',
};

/* Each adds a string span, to a member's claims or to its templates. Anything else is skipped. */
void claims_add(struct buffer *claims, enum claim_kind kind, struct slice name);
void claims_add_template(struct buffer *templates, struct slice template);

/* Replaces the record's claims and templates with these, which it takes. */
void claims_replace(struct bundle_client *client, struct member_record *record,
                    struct buffer *claims, struct buffer *templates);

/* Notes the resources that a result of `caller`'s member links to or embeds. */
void claims_note_result(struct bundle *bundle, const struct caller *caller, struct slice result);

/* The first member that claims it, with a warning if several do; or NULL. */
const struct bundle_member *claims_find_uri(struct bundle *bundle, const struct caller *caller,
                                            const char *uri);

/* The bundle's one member that has resources at all, or NULL. It may get any URI. */
const struct bundle_member *claims_sole_holder(struct bundle *bundle, const struct caller *caller);

/* NULL unless exactly one member claims it, since a guess could change another member's data. */
const struct bundle_member *claims_find_app_tool(struct bundle *bundle, const struct caller *caller,
                                                 const char *name);
