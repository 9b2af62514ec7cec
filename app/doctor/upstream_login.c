#include "app/doctor/doctor.h"
#include "upstream/client.h"

static const char *const descriptions[] = {
    [CLIENT_GIVEN] = "as the given client",
    [CLIENT_OF_DOCUMENT] = "with its metadata document, which that server must be able to fetch",
    [CLIENT_BY_REGISTRATION] = "as a client that it registers",
};

/* It only reads: registration waits for the first user. */
void doctor_check_upstream_login(struct doctor *doctor, const struct policy *policy,
                                 const struct service *service)
{
    struct arena *arena = doctor->arena;
    struct upstream_context context = {.arena = arena, .policy = policy, .service = service};
    struct discovery discovery;
    context.clock = doctor->clock;
    const char *problem =
        upstream_discover(&context, upstream_settings(&context)->issuer, &discovery);
    enum client_source source =
        problem ? CLIENT_NONE : upstream_client_source(&context, &discovery);
    if (source != CLIENT_NONE) {
        verdict_pass("oauth", arena_format(arena, "%s: postern logs users in at %s, %s",
                                           service->name, discovery.issuer, descriptions[source]));
        return;
    }
    const char *cure = "check its \"url\" and \"oauth\", and the upstream's OAuth metadata";
    verdict_fail(&doctor->verdicts, "oauth",
                 arena_format(arena, "%s: %s", service->name,
                              problem ? problem : upstream_client_missing(&context)),
                 context.no_route ? context.no_route : cure);
}
