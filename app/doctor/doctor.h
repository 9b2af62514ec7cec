/* The checks of `postern doctor`. Each prints its verdict, and returns false if it failed. */
#pragma once

#include "app/doctor/request.h"
#include "app/doctor/verdict.h"
#include "store/mcp/services.h"

struct doctor {
    struct arena *arena;
    const struct clock *clock;
    const struct log *log;
    const char *ca_file;
    struct served_list served;
    const char *ticket; /* for app/monitor/probe.h */
    struct verdicts verdicts;

    bool uses_acme;              /* set by doctor_check_acme() */
    struct url url;              /* set by doctor_check_name() */
    struct doctor_response echo; /* set by doctor_check_connection() */
};

/* acme.c. Silent unless the server obtains its own certificate. */
bool doctor_check_acme(struct doctor *doctor, const char *data_directory);

/* connection.c: DNS, TCP, TLS and who answers. Each check needs the one before it to pass. */
bool doctor_check_name(struct doctor *doctor);
bool doctor_check_connection(struct doctor *doctor);
bool doctor_check_identity(struct doctor *doctor);

/* proxy.c: what a proxy in front of the server does to a request. */
bool doctor_check_host(struct doctor *doctor);
bool doctor_check_forwarding(struct doctor *doctor);
bool doctor_check_headers(struct doctor *doctor);
bool doctor_check_streaming(struct doctor *doctor);

/* A request with the headers that those checks look for. */
struct doctor_request doctor_echo_request(const struct doctor *doctor);

/* discovery.c: what a client reads before it logs in. */
void doctor_check_discovery(struct doctor *doctor);

/* Silent unless single sign-on is configured and stopped. */
bool doctor_check_sso(struct doctor *doctor);

/* Silent unless the server's last fetch for a client did not reach its host. */
void doctor_check_outbound(struct doctor *doctor);

/* backends.c. The first repeats what the server says; the second starts each backend itself. */
void doctor_report_backends(struct doctor *doctor);
void doctor_start_backends(struct doctor *doctor, const struct policy *policy, const char *user);

/* upstream_login.c. Finds the authorization server of a service that has `oauth`. */
void doctor_check_upstream_login(struct doctor *doctor, const struct policy *policy,
                                 const struct service *service);

/* groups.c. Reads the lists of `policy`, or if that is NULL, those that were last served. */
void doctor_check_groups(struct doctor *doctor, struct store *store, const struct policy *policy);

/* vault.c. Likewise. Silent unless a service has connections. */
void doctor_check_vault(struct doctor *doctor, struct store *store, const char *directory,
                        const struct policy *policy);

/* factors.c. Only `policy`, which may be NULL, tells who must have a second factor. */
void doctor_check_factors(struct doctor *doctor, struct store *store, const char *directory,
                          const struct policy *policy);

/* replicas.c. Silent with SQLite. */
void doctor_check_replicas(struct doctor *doctor, struct store *store);

/* sandbox.c. Reads `policy`, or if that is NULL, what the server says. */
void doctor_check_sandbox(struct doctor *doctor, const struct policy *policy);

/* history.c */
void doctor_show_attempts(struct doctor *doctor, struct store *store);
