#include "authz/connect/upstream_login.h"

#include "authz/connect/connect.h"
#include "authz/connect/needed.h"
#include "authz/login/cookie.h"
#include "core/crypto/random.h"
#include "store/audit/audit.h"
#include "store/vault/upstream_logins.h"
#include "upstream/authorization.h"
#include "upstream/client.h"
#include "web/page.h"

#include <string.h>

#define KEPT_BYTES_MAX 16384 /* of `next` and `with` together */

static struct upstream_context context_of(const struct page_request *page,
                                          const struct service *service, const struct vault *vault)
{
    return (struct upstream_context){
        .arena = page->arena,
        .policy = page->request->policy,
        .service = service,
        .clock = page->authz->clock,
        .vault = vault,
        .gate = page->authz->fetches,
        .request = page->request,
    };
}

/* With the length in it, no two sets of values give the same text. */
static struct digest attempt_hash(const struct page_request *page, const char *browser,
                                  const char *state)
{
    return digest_of(slice_of(arena_format(page->arena, "%s %zu:%s %s", page->user->id,
                                           strlen(browser), browser, state)));
}

/* Only the log says why a host was not reached, since that tells of our network. */
static const char *report(const struct page_request *page, const struct upstream_context *context,
                          const char *problem)
{
    struct audit_event event = {.event = "connection.failed", .user = page->user->name};
    event.service = context->service->name;
    event.detail = arena_format(page->arena, "login: %s", problem);
    store_audit_later(page->authz->store, &event);
    if (context->no_route && fetch_gate_may_log(context->gate, page->authz->log))
        log_warning(page->authz->log, "%s: a login failed: %s (%s)", event.service, problem,
                    context->no_route);
    return arena_format(page->arena, "connecting failed: %s", problem);
}

static void send_to_upstream(struct page_request *page, struct upstream_context *context,
                             const char *next)
{
    const char *state = random_secret(page->arena, "");
    struct upstream_login login;
    const char *url = NULL;
    const char *problem =
        upstream_authorization_begin(context, page->user->id, state, &login, &url);
    if (problem) {
        connect_page_send(page, 502, context->service, next, report(page, context, problem));
        return;
    }
    login.next = next;
    login.with = form_value(&page->form, "with");
    struct upstream_attempt attempt = {
        .hash = attempt_hash(page, cookie_get_first(page, COOKIE_BROWSER), state),
        .connection = connection_of(page->user->id, context->service),
        .value = upstream_login_write(page->arena, &login),
    };
    if (page_request_store_answered(page, store_begin_upstream_attempt(context->vault, &attempt)))
        http_redirect(page->response, url);
}

void connect_begin_login(struct page_request *page, const struct service *service,
                         const struct vault *vault, const char *next)
{
    const struct http_request *request = page->request;
    struct upstream_context context = context_of(page, service, vault);
    const char *here =
        connect_url(page->arena, service->name, form_value(&page->form, "with"), next);
    if (strlen(here) > KEPT_BYTES_MAX)
        page_send_error(request, page->response, 400, "invalid_request", "next is too long");
    /* The callback is at the public URL, which gets no cookie of another loopback name. */
    else if (!text_equal(request->base_url, request->policy->issuer))
        http_redirect(page->response,
                      arena_format(page->arena, "%s%s", request->policy->issuer, here));
    else if (!http_move_to_lane(request, page->response, LANE_OUTBOUND))
        send_to_upstream(page, &context, next);
}

struct callback {
    struct page_request page;
    struct form response;
    struct upstream_context context;
    struct upstream_attempt attempt;
    struct upstream_login login;
};

static enum store_result find_attempt(struct callback *callback, const struct vault *vault)
{
    const struct page_request *page = &callback->page;
    const char *state = form_value(&callback->response, "state");
    struct strings held = cookie_get_all(page, COOKIE_BROWSER);
    enum store_result result = STORE_NOT_FOUND;
    for (size_t i = 0; state && i < held.count && result == STORE_NOT_FOUND; i++) {
        callback->attempt.hash = attempt_hash(page, held.items[i], state);
        result = store_find_upstream_attempt(vault, page->arena, &callback->attempt);
    }
    return result;
}

/* NULL if the service has been changed, or closed to the user, since the attempt began. */
static const struct service *service_of(const struct callback *callback)
{
    const struct connection *connection = &callback->attempt.connection;
    const struct service *service =
        policy_service_named(callback->page.request->policy, connection->service);
    return service && service->backend.connection.oauth.enabled &&
                   text_equal(service->backend.connection.destination, connection->destination) &&
                   page_request_allowed_scopes(&callback->page, service)
               ? service
               : NULL;
}

static bool open_attempt(struct callback *callback)
{
    struct page_request *page = &callback->page;
    const char *key_file = page->request->policy->vault_key_file;
    struct error error; /* the connect page reports it */
    const struct vault *vault = NULL;
    enum store_result result = STORE_NOT_FOUND;
    if (page->user && (vault = vault_open(page->authz->store, page->arena, key_file, &error)))
        result = find_attempt(callback, vault);
    const struct service *service = result == STORE_OK ? service_of(callback) : NULL;
    if (service && upstream_login_read(page->arena, callback->attempt.value, &callback->login)) {
        callback->context = context_of(page, service, vault);
        return true;
    }
    if (page_request_store_answered(page, result))
        page_send_error(page->request, page->response, 400, "invalid_state",
                        "this login took too long, or began in another browser or account; open "
                        "the link to connect again");
    return false;
}

/* A failure to record the end is ignored, since a reload then only says less. */
static enum store_result finish_attempt(struct callback *callback)
{
    const struct page_request *page = &callback->page;
    struct upstream_attempt *attempt = &callback->attempt;
    attempt->stage = ATTEMPT_SPENT;
    enum store_result result = store_advance_upstream_attempt(page->authz->store, attempt);
    if (result != STORE_OK)
        return result;
    const char *problem =
        upstream_authorization_finish(&callback->context, page->user->id, page->user->name,
                                      &callback->response, &callback->login);
    attempt->stage = ATTEMPT_ENDED;
    attempt->problem = problem ? report(page, &callback->context, problem) : NULL;
    store_advance_upstream_attempt(page->authz->store, attempt);
    return STORE_OK;
}

/* A reloaded page says the same again. The second of a double click waits for the first. */
static void show_outcome(struct callback *callback)
{
    struct page_request *page = &callback->page;
    const struct service *service = callback->context.service;
    const char *next = callback->login.next;
    struct form_field with = {"with", callback->login.with};
    page->form = (struct form){&with, with.value != NULL};
    if (callback->attempt.stage != ATTEMPT_ENDED) {
        http_add_header(page->response, "Refresh", "1");
        connect_page_send(page, 202, service, next, "your login is still being completed");
    } else if (callback->attempt.problem) {
        connect_page_send(page, 400, service, next, callback->attempt.problem);
    } else {
        connect_finish(page, service, next);
    }
    page->form = callback->response;
}

/* An unknown state costs nothing to send, so it gets neither a slow lane nor an audit row. */
void connect_callback(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct callback callback = {0};
    if (!page_request_begin(&callback.page, context, request, response))
        return;
    callback.response = callback.page.form;
    if (!open_attempt(&callback))
        return;
    if (callback.attempt.stage == ATTEMPT_OPEN &&
        (http_move_to_lane(request, response, LANE_OUTBOUND) ||
         !page_request_store_answered(&callback.page, finish_attempt(&callback))))
        return;
    show_outcome(&callback);
}

void connect_client_document(void *context, const struct http_request *request,
                             struct http_response *response)
{
    (void)context;
    if (!policy_has_upstream_logins(request->policy)) {
        http_send_error(response, 404, "not_found", "no service here logs in at an upstream");
        return;
    }
    http_add_header(response, "Cache-Control", "public, max-age=3600");
    http_send_json(response, 200, upstream_client_document(request->arena, request->policy));
}
