#include "authz/sso/id_jag.h"

#include "authz/sso/claims.h"
#include "authz/sso/names.h"
#include "store/accounts/identities.h"

#define LONGEST_LIFE_SECONDS 3600

static struct oauth_error verify_signed(const struct client_request *request,
                                        const struct foreign_jwt *jwt, bool may_fetch)
{
    const struct policy *policy = request->policy;
    const char *audiences[] = {policy->issuer, arena_format(request->arena, "%s/", policy->issuer)};
    struct foreign_expectation expected = {
        .issuer = policy->sso.issuer,
        .audiences = {audiences, COUNT_OF(audiences)},
        .type = ID_JAG_TYPE,
        .now = request->now,
        .longest_life = LONGEST_LIFE_SECONDS,
    };
    struct key_source source = {
        .keys = policy->sso.id_jag_keys,
        .ca_file = policy->sso.ca_file,
        .may_fetch = may_fetch,
    };
    return assertion_verify(request, jwt, &source, expected);
}

struct oauth_error id_jag_fetch_keys(const struct client_request *request)
{
    struct foreign_jwt jwt;
    if (!request->policy->sso.id_jag || assertion_read(request, &jwt).code ||
        !foreign_jwt_has_type(&jwt, ID_JAG_TYPE))
        return OAUTH_OK;
    struct oauth_error error = verify_signed(request, &jwt, true);
    return error.status == 503 ? error : OAUTH_OK;
}

static const char *claims_problem(const struct client_request *request,
                                  const struct foreign_jwt *jwt)
{
    const char *jti = foreign_jwt_text(jwt, "jti");
    const json_t *issued_at = json_object_get(jwt->claims, "iat");
    if (!foreign_jwt_has_type(jwt, ID_JAG_TYPE))
        return "its typ is not " ID_JAG_TYPE "; exchange an ID token at the provider first";
    if (!text_equal(foreign_jwt_text(jwt, "client_id"), request->client.id))
        return "its client_id is not that of this client";
    if (json_array_size(json_object_get(jwt->claims, "aud")) > 1)
        return "its aud must name this server and no other";
    if (!claims_is_identifier(foreign_jwt_text(jwt, "sub")))
        return "its sub must have 1 to 255 visible characters";
    if (!jti || !*jti)
        return "it has no jti";
    if (json_number_value(issued_at) < (double)(request->now - LONGEST_LIFE_SECONDS))
        return "its iat is missing, or more than an hour ago";
    return NULL;
}

struct oauth_error id_jag_verify(const struct client_request *request,
                                 const struct foreign_jwt *jwt)
{
    const struct client *client = &request->client;
    if (!request->policy->sso.id_jag)
        return unauthorized_client("this client is no workload, and sso.idJag is not set");
    if (client->kind != CLIENT_PREREGISTERED || client->is_public)
        return unauthorized_client(
            "an ID-JAG is for a client made by `postern client add`, with a secret or keys");
    const char *problem = claims_problem(request, jwt);
    return problem ? assertion_refused(request, problem) : verify_signed(request, jwt, false);
}

/*
 * Providers put less in an ID-JAG than in an ID token. Where it does not say whether the address is
 * verified, the one that was verified before counts, unless it names another.
 */
static const json_t *with_known_email(struct arena *arena, const json_t *claims, const char *known)
{
    const json_t *stated = json_object_get(claims, "email");
    if (!known || json_object_get(claims, "email_verified") ||
        json_object_get(claims, "xms_edov") ||
        (stated && !slice_is_caseless(slice_of(json_string_value(stated)), known)))
        return claims;
    json_t *completed = arena_json(arena, json_deep_copy(claims));
    json_object_set_new(completed, "email", json_string(known));
    json_object_set_new(completed, "email_verified", json_true());
    return completed;
}

static struct oauth_error refuse_person(const struct client_request *request,
                                        const struct sso_person *person, bool lacks_groups)
{
    return invalid_grant(arena_format(
        request->arena, "the sso rules do not admit this person (%s; %s; subject %s)",
        person->email ? person->email : "no verified email",
        lacks_groups ? "the ID-JAG has no groups claim"
                     : arena_format(request->arena, "%zu groups", person->groups.count),
        person->subject));
}

struct oauth_error id_jag_admit(const struct client_request *request, const struct foreign_jwt *jwt,
                                struct user *user)
{
    struct arena *arena = request->arena;
    struct store *store = request->authz->store;
    const struct sso_settings *sso = &request->policy->sso;
    struct identity known = {.issuer = foreign_jwt_text(jwt, "iss"),
                             .subject = foreign_jwt_text(jwt, "sub")};
    enum store_result found = store_find_identity(store, arena, &known, user);
    if (store_is_unavailable(found))
        return oauth_store_unavailable();
    struct claims claims = {known.issuer, with_known_email(arena, jwt->claims, known.email), NULL};
    struct sso_person person = claims_person(arena, sso, &claims);
    bool lacks_groups = claims_lack_groups(sso, &claims);
    if (!sso_allows(sso, &person))
        return refuse_person(request, &person, lacks_groups);

    /* Spending comes first, so that a replay cannot bring back groups that the person has lost. */
    struct oauth_error error = assertion_spend(request, jwt, "ask the provider for another");
    if (error.code)
        return error;
    /* Saying nothing of groups takes none away. */
    if (found == STORE_NOT_FOUND || !lacks_groups) {
        struct identity identity = claims_identity(arena, sso, known.issuer, &person);
        struct strings names = sso_names_offer(arena, request->policy, person.name_hint);
        found = store_provision_identity(store, arena, &identity, names, user);
    }
    if (store_is_unavailable(found))
        return oauth_store_unavailable();
    if (found != STORE_OK)
        return invalid_grant("no name was free for a new account");
    return user->disabled ? invalid_grant("the account is disabled") : OAUTH_OK;
}
