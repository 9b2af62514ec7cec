/*
 * Every service's backend, behind the interface of mcp/call.h. Each folder below includes only
 * the folders that follow it here:
 *
 *   kinds/     one file for each kind of backend, which implements base/backend.h
 *   bundle/    several services behind one URL; it alone calls back into this interface
 *   relay/     one client's request on its way through, and the questions that it causes
 *   instance/  the children or upstream sessions of a relayed server
 *   channel/   how messages reach one child or upstream
 *   base/      what all kinds use
 */
#pragma once

#include "mcp/backend/base/health.h"
#include "mcp/call.h"
#include "mcp/environment.h"

struct backends;

/* `environment` outlives the result. */
struct backends *backends_new(const struct mcp_environment *environment);

/*
 * Warms up the policy's new services. A backend whose fingerprint changed takes no new calls, and
 * is stopped once it has none or `shutdown_seconds` have passed; one whose service is gone, at
 * once. Its calls then fail, and its watches get nothing more until the front ends them.
 */
void backends_configure(struct backends *backends, const struct policy *policy);

/* Fails what is open and ends every child. The memory is freed as the loop closes its handles. */
void backends_close(struct backends *backends);

/* Whether a backend is waiting for a per-request client to come back with an answer. */
bool backends_have_parked_calls(const struct backends *backends);

/*
 * Unlike the rest, safe on any thread, until backends_close(). False if there is no such
 * backend.
 */
bool backends_health(struct backends *backends, struct arena *arena, const char *service,
                     struct backend_health *health);

/* Finds the catalogue as this caller's backend has it. `ready` usually runs at once. */
void backends_look_up(struct backends *backends, struct lookup *lookup);
void backends_forget(struct lookup *lookup);

/*
 * Any request but those that a front answers itself: initialize, server/discover, ping,
 * logging/setLevel, resources/subscribe, resources/unsubscribe and, unless its filter is an
 * extension's, subscriptions/listen.
 *
 * A front that calls this from the `ready` of the same caller's look-up passes on that catalogue,
 * and the call goes to the instance that the look-up found. Otherwise `catalogue` is NULL.
 */
void backends_call(struct backends *backends, struct call *call, const struct catalogue *catalogue);

/*
 * Turns a call to a bundle into one to the member of its route, with that member's own names and
 * scopes. `arena` lasts as long as the call. False if the caller holds no scope of the member.
 */
bool backends_enter_member(struct arena *arena, struct call *call,
                           const struct member_route *route);

/* Shows a bundle the result of such a call, so that it can route the resources named in it. */
void backends_note_result(struct backends *backends, const struct caller *of_bundle,
                          const struct call *call, struct slice result);

/* No callback of the call runs after this, and its open questions must not be answered. */
void backends_cancel(struct call *call);

/* Whether an open call may still use the tasks that it names, given what its caller now holds. */
bool backends_still_allow(const struct call *call, const struct caller *now);

/* A client's notification that the front does not handle itself, such as roots/list_changed. */
void backends_notify(struct backends *backends, const struct caller *caller, const char *method,
                     struct slice params);

/* Starts no child. Call it again after changing the watch's log level, scope or `ask`. */
void backends_watch(struct backends *backends, struct watch *watch);

/* No callback of the watch runs after this, and its open questions must not be answered. */
void backends_unwatch(struct watch *watch);

/*
 * Starts or stops notifications/resources/updated for a URI. Subscribing starts the backend, as a
 * call does. False if the watch has as many subscriptions as it may.
 */
bool backends_subscribe(struct watch *watch, const char *uri);
void backends_unsubscribe(struct watch *watch, const char *uri);
