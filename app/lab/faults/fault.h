/* The ways in which the lab can misbehave. Each does one thing; a scenario combines a few. */
#pragma once

enum fault {
    FAULT_NONE,

    /* Challenges and resource metadata. */
    FAULT_CHALLENGE_NO_URL,
    FAULT_CHALLENGE_ODD_URL,
    FAULT_CHALLENGE_NO_SCOPE,
    FAULT_RESOURCE_AT_ODD_URL,
    FAULT_RESOURCE_AT_PATH,
    FAULT_RESOURCE_AT_ROOT,
    FAULT_RESOURCE_NOWHERE,
    FAULT_RESOURCE_FOREIGN,
    FAULT_RESOURCE_MORE_SCOPES,
    FAULT_RESOURCE_NO_SCOPES,

    /* Authorization server metadata. */
    FAULT_SERVER_AT_OAUTH,
    FAULT_SERVER_AT_OIDC_INSERTED,
    FAULT_SERVER_AT_OIDC_APPENDED,
    FAULT_SERVER_AS_OIDC,
    FAULT_SERVER_FOREIGN,
    FAULT_SERVER_NO_ISS,
    FAULT_SERVER_NO_PKCE,
    FAULT_SERVER_NO_CIMD,
    FAULT_SERVER_NO_DCR,
    FAULT_SERVER_MACHINES_ONLY,
    FAULT_SERVER_OFFLINE_ACCESS,
    FAULT_SERVER_ONE_METHOD,

    /* Registration. */
    FAULT_REGISTER_REFUSED,
    FAULT_REGISTER_ALTERED,
    FAULT_REGISTER_UNUSABLE,
    FAULT_REGISTER_ONE_METHOD,

    /* The authorization response. */
    FAULT_ISS_MISSING,
    FAULT_ISS_WRONG,
    FAULT_ISS_SLASH,
    FAULT_STATE_MISSING,
    FAULT_STATE_WRONG,
    FAULT_AUTHORIZE_ERROR,
    FAULT_AUTHORIZE_NO_USERS,
    FAULT_RESOURCE_REQUIRED,

    /* The token endpoint. */
    FAULT_TOKEN_ONE_METHOD,
    FAULT_TOKEN_SHORT,
    FAULT_TOKEN_500,
    FAULT_TOKEN_HTML,
    FAULT_REFRESH_REVOKED,
    FAULT_REFRESH_INVALID_CLIENT,
    FAULT_REFRESH_UNAUTHORIZED_CLIENT,
    FAULT_REFRESH_NOT_ROTATED,
    FAULT_REFRESH_LOST,

    /* Requests to the MCP server. */
    FAULT_ALWAYS_401,
    FAULT_ALWAYS_403,
    FAULT_CALL_NEEDS_WRITE,
    FAULT_STREAM_NEEDS_WRITE,
    FAULT_EXPIRE_ONCE,
    FAULT_EXPIRE_TWICE,
    FAULT_EXPIRED,
    FAULT_REVOKE,
    FAULT_MOVE_ISSUER,
    FAULT_EXPIRE_AT_SECOND_ISSUER,

    FAULT_COUNT,
};

/*
 * The error_description of the errors that the lab makes up, which rules look for in the client's
 * output.
 */
#define FAULT_ERROR_TEXT "refused by postern lab"

/* The expires_in of FAULT_TOKEN_SHORT. */
#define FAULT_SHORT_SECONDS 1

/* What the lab did, for the timeline. */
const char *fault_note(enum fault fault);
