#include "authz/client/workload.h"

#include "authz/client/assertion.h"
#include "authz/requested_service.h"

/* Several platforms' tokens last a day. Those of Kubernetes that last a year are refused. */
#define LONGEST_LIFE_SECONDS 86400

static const char *quoted_claim(const struct client_request *request, const struct foreign_jwt *jwt,
                                const char *name)
{
    const char *text = foreign_jwt_text(jwt, name);
    return text ? text_visible(request->arena, text, 255) : "(none)";
}

struct oauth_error workload_find_client(const struct client_request *request,
                                        const char **client_id)
{
    struct arena *arena = request->arena;
    struct foreign_jwt jwt;
    const struct service *service = NULL;
    if (!assertion_is_expected(request))
        return OAUTH_OK;
    struct oauth_error error = assertion_read(request, &jwt);
    if (error.code || foreign_jwt_has_type(&jwt, ID_JAG_TYPE))
        return error;
    error =
        requested_service(arena, request->policy, form_values(arena, &request->form, "resource"),
                          form_value(&request->form, "scope"), &service);
    if (error.code)
        return error;

    struct workload claimed = {.issuer = foreign_jwt_text(&jwt, "iss"),
                               .subject = foreign_jwt_text(&jwt, "sub")};
    enum store_result found = store_find_workload(request->authz->store, arena, &claimed,
                                                  service ? service->name : NULL, client_id);
    if (found == STORE_CONFLICT)
        return invalid_request("this workload has several clients; send client_id or resource");
    if (found == STORE_NOT_FOUND)
        return assertion_refused(request, arena_format(arena, "no client has iss %s and sub %s",
                                                       quoted_claim(request, &jwt, "iss"),
                                                       quoted_claim(request, &jwt, "sub")));
    return found == STORE_OK ? OAUTH_OK : oauth_store_unavailable();
}

/* A token that names a second audience could be replayed here by that party. */
static struct oauth_error verify(const struct client_request *request,
                                 const struct foreign_jwt *jwt)
{
    const struct client *client = &request->client;
    const char *issuer = request->policy->issuer;
    const char *audiences[] = {issuer, arena_format(request->arena, "%s/", issuer),
                               arena_format(request->arena, "%s/token", issuer)};
    struct foreign_expectation expected = {
        .issuer = client->workload.issuer,
        .audiences = {audiences, COUNT_OF(audiences)},
        .type = "JOSE", /* which SPIFFE allows */
        .now = request->now,
        .longest_life = LONGEST_LIFE_SECONDS,
    };
    struct key_source source = {
        .keys = client->keys,
        .keys_uri = client->keys_uri,
        .ca_file = request->policy->outbound.ca_file,
        .may_fetch = true,
    };
    if (!text_equal(foreign_jwt_text(jwt, "sub"), client->workload.subject))
        return assertion_refused(request,
                                 arena_format(request->arena, "its sub, %s, is not the client's",
                                              quoted_claim(request, jwt, "sub")));
    return assertion_verify(request, jwt, &source, expected);
}

struct oauth_error workload_authenticate(struct client_request *request)
{
    if (!assertion_is_expected(request))
        return invalid_client("this client is a workload, which has only the jwt-bearer grant");
    struct foreign_jwt *jwt = arena_new(request->arena, sizeof *jwt);
    struct oauth_error error = assertion_read(request, jwt);
    if (!error.code)
        error = verify(request, jwt);
    if (!error.code)
        request->workload_token = jwt;
    return error;
}
