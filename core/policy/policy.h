/*
 * A snapshot of the configuration. It never changes once built, so any thread may read it. Whoever
 * keeps a pointer into it, to a service for instance, holds a reference.
 */
#pragma once

#include "core/base/address.h"
#include "core/base/url.h"
#include "core/policy/limits.h"
#include "core/policy/service.h"
#include "core/policy/sso.h"

struct token_settings {
    int64_t access_seconds;
    int64_t refresh_idle_seconds;
    int64_t refresh_grace_seconds;
};

enum registration_mode {
    REGISTRATION_OPEN,
    REGISTRATION_ALLOWLIST,
    REGISTRATION_CLOSED,
};

struct registration_settings {
    enum registration_mode mode;
    struct strings redirect_hosts; /* for REGISTRATION_ALLOWLIST */
};

/* Client ID Metadata Documents. */
struct cimd_settings {
    bool enabled;
    struct strings allow_hosts; /* none: any host that is not denied */
    struct strings deny_hosts;
    const json_t *pinned; /* client_id to document, or NULL */
};

/* For URLs that clients supply. */
struct outbound_settings {
    const char *ca_file; /* NULL: the system's authorities */
    struct address_ranges allow_private;
    const char *proxy;             /* a URL, which may hold a password; NULL for none */
    struct strings proxy_resolves; /* hosts that the proxy may look up itself, or "*" */
};

/* Who must have a second factor. */
enum second_factor_rule {
    SECOND_FACTOR_OPTIONAL,
    SECOND_FACTOR_ADMINS,
    SECOND_FACTOR_EVERYONE,
};

struct policy {
    const char *issuer; /* the public URL: a bare origin */
    struct url public_url;
    bool https;
    struct address_ranges trusted_proxies;
    struct strings allowed_origins; /* as url_origin() writes them */
    bool iss_parameter;             /* RFC 9207 */
    bool device_grant_for_all;      /* "deviceGrant": "any" */
    bool dpop_nonce;                /* RFC 9449 §8 and §9 */

    struct token_settings tokens;
    struct registration_settings registration;
    struct cimd_settings cimd;
    struct outbound_settings outbound;
    struct sso_settings sso;
    enum second_factor_rule second_factor;
    struct limits limits;
    int64_t shutdown_seconds;  /* for open calls, when the server stops or a backend is replaced */
    const char *metrics_token; /* NULL: /metrics is off */

    const char *vault_key_file;
    bool has_own_vault_key_file; /* from vaultKeyFile; otherwise it is in the data directory */

    const struct service *services;
    size_t service_count;

    struct arena arena; /* owns all of the above */
    _Atomic size_t references;
};

/* A snapshot with every default and no service, for its builder to fill in. One reference. */
struct policy *policy_new(void);
const struct policy *policy_retain(const struct policy *policy);
void policy_release(const struct policy *policy);

/* Each returns NULL if there is no such service. */
const struct service *policy_service_named(const struct policy *policy, const char *name);

/* With or without one trailing slash. */
const struct service *policy_service_at(const struct policy *policy, const char *path);

/* RFC 8707. Case of scheme and host, a default port, a trailing slash and loopback may vary. */
const struct service *policy_service_for_resource(const struct policy *policy, const char *uri);
bool service_is_resource(const struct service *service, const char *uri);

bool policy_requires_factor(const struct policy *policy, bool is_admin);

/* Whether any service has `oauth`. */
bool policy_has_upstream_logins(const struct policy *policy);

/* Whether `hosts` has `host`, or "*.example.com" for a host below example.com. */
bool policy_host_is_listed(struct strings hosts, const char *host);

/* Whether `text` is the public URL in one of its spellings, and no more than that origin. */
bool policy_is_own_origin(const struct policy *policy, const char *text);
