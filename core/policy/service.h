/* One MCP endpoint as configured: its audience, its scopes, who may use it and what answers. */
#pragma once

#include "core/policy/connection.h"
#include "core/policy/principal.h"

enum backend_kind {
    BACKEND_NOTES,
    BACKEND_STDIO,
    BACKEND_HTTP,
    BACKEND_BUNDLE,    /* other services, behind one URL */
    BACKEND_ELSEWHERE, /* checks our tokens itself; we are only its authorization server */
};

/* The setting `era`. */
enum backend_eras {
    BACKEND_ERAS_PROBED,
    BACKEND_ERAS_HANDSHAKE,
    BACKEND_ERAS_PER_REQUEST,
};

/* Bit N stands for the service's Nth scope. */
#ifdef __SIZEOF_INT128__
__extension__ typedef unsigned __int128 scope_set;
#else
typedef uint64_t scope_set;
#endif

/* Of any service but a bundle. scope_reads() and scope_writes() serve for both. */
#define SCOPE_READ ((scope_set)1)
#define SCOPE_WRITE ((scope_set)2)
#define SCOPES_MAX 64

/* A bundle has its members' scopes, which are two or more for each. */
#define BUNDLE_SCOPES_MAX (8 * sizeof(scope_set))
#define MEMBERS_MAX (BUNDLE_SCOPES_MAX / 2)

struct scope {
    const char *name;     /* "files:read" */
    bool restricted;      /* `allow` says who may hold it, admins or not */
    struct strings allow; /* from scopeAllow */
};

struct tool_rule {
    const char *glob;
    scope_set scopes;
};

/* Text from the configuration, with every variable but ${user} already expanded. */
struct user_text {
    struct strings parts; /* the user's name goes between each two */
};

/* A ${secret:NAME} in a value, and the text from there to the next. */
struct secret_use {
    const char *name;
    struct user_text after;
    const struct secret_use *next;
};

struct user_pair {
    const char *name;
    struct user_text value; /* up to the first secret */
    const struct secret_use *secrets;
};

/* The setting `sandbox`, and what it needs to know of the rest of the configuration. */
struct sandbox_settings {
    bool given; /* by the service or the top level, even as false */
    bool enabled;
    bool offline; /* "network": false */
    const struct user_text *read;
    size_t read_count;
    const struct user_text *write;
    size_t write_count;
    bool directory_is_implied; /* the project's folder, with no "cwd" */

    const char *home_name;
    const char *account_homes; /* under runAs, since that account cannot enter the data directory */
    unsigned account_id;

    struct strings private_folders; /* the data directory, and each `account_homes` */
    struct strings private_files;   /* the configuration, the files that it reads, the TLS key */
    struct strings writable;        /* by any service's sandboxed children */
    const char *readable;           /* the paths that this came to, for the fingerprint */
};

struct backend_settings {
    enum backend_kind kind;
    const char *problem; /* why it cannot start, such as an unset variable; usually NULL */
    bool needs_user;     /* ${user} occurs somewhere, or it has connections */
    bool shared;         /* "isolation": "shared" */
    bool relay_roots;
    enum backend_eras eras;

    const struct user_text *arguments; /* BACKEND_STDIO; the first is the command */
    size_t argument_count;
    const struct user_pair *environment;
    size_t environment_count;
    struct user_text directory; /* no parts: inherit ours */
    const char *run_as;         /* an account of this machine, or NULL */
    struct sandbox_settings sandbox;

    const char *url; /* BACKEND_HTTP */
    bool sse_only;   /* "type": "sse", the transport of 2024-11-05 */
    const struct user_pair *headers;
    size_t header_count;
    const char *ca_file; /* NULL for the system's authorities */

    struct connection_settings connection;

    int64_t start_seconds; /* to launch and answer the first message */
    int64_t call_seconds;  /* of silence, after which a call fails */
    int64_t idle_seconds;  /* without a call, after which a child or upstream session ends */

    /* Equal in two snapshots exactly when a running backend can be kept across a reload. */
    const char *fingerprint;
};

/* A service as a part of a bundle. */
struct bundle_member {
    const struct service *service;
    size_t first_scope; /* where its scopes begin among the bundle's */
    const char *prefix; /* of its shortened names: see bundled_name.h */
};

struct service {
    const char *name;
    const char *path;     /* "/files/mcp"; NULL for BACKEND_ELSEWHERE */
    const char *url;      /* the canonical resource URI, and so the audience */
    const char *binding;  /* what a grant is tied to: see service_binding() */
    const char *identity; /* `binding` without the URL; machine clients are tied to it */

    bool restricted; /* `allow` was given */
    struct strings allow;
    const struct scope *scopes; /* read, write, then those that the configuration adds */
    size_t scope_count;
    scope_set initial_scopes;
    const struct tool_rule *tool_rules;
    size_t tool_rule_count;
    bool only_included_tools; /* `includeTools` was given */
    struct strings include_tools;
    struct strings exclude_tools;
    bool require_dpop; /* it refuses bearer tokens */

    int64_t stream_after_ms; /* a reply this slow becomes an event stream */
    int64_t poll_after_ms;   /* a resumable stream this old is hung up; 0 for never */

    const struct bundle_member *members; /* NULL unless it is a bundle */
    size_t member_count;

    struct backend_settings backend;
};

/* A NULL `user_name` expands ${user} to nothing. NULL if the text has no parts. */
char *user_text_expand(struct arena *arena, struct user_text text, const char *user_name);

/* `secrets` has a value for each of the service's secrets. If it is NULL, they expand to nothing.
 */
char *user_pair_expand(struct arena *arena, const struct backend_settings *settings,
                       const struct user_pair *pair, const char *user_name,
                       const char *const *secrets);

/*
 * A digest of the name, the URL and `identity`: the command or upstream of a service that was
 * given no name, and otherwise empty. A grant opens only a service with the same binding.
 */
char *service_binding(struct arena *arena, const char *name, const char *url,
                      struct strings identity);

/*
 * Every scope that `principal` may hold today; none if the service is closed to them. A machine
 * client needs no allow list, since an administrator gave it this service. Only its token's scopes
 * limit it.
 */
scope_set service_scopes_allowed(const struct service *service, const struct principal *principal);

/* What a token that was granted `granted` can do today: implied scopes added, policy applied. */
scope_set service_scopes_held(const struct service *service, const struct principal *principal,
                              const char *granted);

/* NULL unless `bundle` is one, and has this member. */
const struct bundle_member *service_member_named(const struct service *bundle, const char *name);

/* Whether it runs a command with no sandbox, and `allow` lets in more than one person. */
bool service_is_unconfined_for_many(const struct service *service);

/* False for a tool that includeTools or excludeTools leaves out. */
bool service_offers_tool(const struct service *service, const char *tool);

/* Every scope that a call needs. `read_only` is the backend's readOnlyHint. */
scope_set service_tool_scopes(const struct service *service, const char *tool, bool read_only);
