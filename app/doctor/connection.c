/* Checks the route to the server: DNS, who can reach the address, TCP, TLS, and who answers. */
#include "app/doctor/doctor.h"
#include "app/doctor/reachability.h"
#include "core/base/json.h"

#include <netdb.h>
#include <string.h>

#define ADDRESSES_MAX 16
#define DAY_SECONDS 86400
#define RENEWAL_DAYS 7

static const struct {
    const char *finding;
    const char *cure;
} reachability_warnings[] = {
    [REACHABLE_FROM_THIS_MACHINE] =
        {"only clients on this machine can connect; hosted ones, such as claude.ai, cannot",
         "for those, serve at a public https name with --public-url. If public DNS has one "
         "already, it is only this machine's /etc/hosts that differs"},
    [REACHABLE_FROM_PRIVATE_NETWORK] =
        {"the address is not public, so hosted clients, such as claude.ai, cannot connect",
         "for those, give the name a public address or use a tunnel. If DNS differs inside your "
         "network, check the name from outside"},
    [REACHABLE_BY_IPV6_ONLY] = {"there is no public IPv4 address, and hosted clients may lack IPv6",
                                "add an A record, or put a proxy that has one in front"},
    [REACHABLE_ON_UNUSUAL_PORT] =
        {"the port is not 443, and hosted clients may connect to no other",
         "serve on port 443, directly or through a proxy"},
};

static void check_reachability(struct doctor *doctor, const struct address *addresses, size_t count)
{
    enum reachability reachability = reachability_classify(addresses, count, doctor->url.port);
    if (reachability == REACHABLE_EVERYWHERE)
        verdict_pass("reach",
                     "a public IPv4 address on port 443; a firewall is not seen from here");
    else
        verdict_warn(&doctor->verdicts, "reach", reachability_warnings[reachability].finding,
                     reachability_warnings[reachability].cure);
}

/* Returns NULL, or why the host has no address. An IP address in the URL needs no lookup. */
static const char *resolve(const char *host, struct address *addresses, size_t *count)
{
    *count = address_parse(slice_of(host), addresses);
    if (*count)
        return NULL;
    struct addrinfo *found = NULL;
    int status = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0)
        return gai_strerror(status);
    for (const struct addrinfo *each = found; each && *count < ADDRESSES_MAX; each = each->ai_next)
        *count += address_from_socket(each->ai_addr, &addresses[*count]);
    freeaddrinfo(found);
    return NULL;
}

bool doctor_check_name(struct doctor *doctor)
{
    struct arena *arena = doctor->arena;
    struct address addresses[ADDRESSES_MAX];
    size_t count = 0;
    const char *problem = url_parse(arena, doctor->served.public_url, &doctor->url)
                              ? resolve(doctor->url.host, addresses, &count)
                              : "it is not a URL";
    if (problem)
        return verdict_fail(
            &doctor->verdicts, "name",
            arena_format(arena, "%s has no address: %s", doctor->served.public_url, problem),
            "add an A record for the name, or correct --public-url");
    const char *texts[ADDRESSES_MAX];
    for (size_t i = 0; i < count; i++)
        texts[i] = address_text(arena, &addresses[i]);
    verdict_pass("name", arena_format(arena, "%s is at %s", doctor->served.public_url,
                                      strings_join(arena, (struct strings){texts, count}, ", ")));
    check_reachability(doctor, addresses, count);
    return true;
}

static bool check_certificate(struct doctor *doctor)
{
    const struct doctor_response *echo = &doctor->echo;
    struct verdicts *verdicts = &doctor->verdicts;
    if (doctor->uses_acme && echo->failure != FAILURE_NONE)
        return verdict_fail(verdicts, "certificate", echo->why,
                            "mend the check \"acme\" if it failed, and see that the name leads to "
                            "postern itself. For a staging or private authority, give --ca-file");
    if (echo->failure == FAILURE_NO_TLS)
        return verdict_fail(
            verdicts, "certificate", echo->why,
            "the port must speak TLS 1.2 or later: give serve --acme, or --tls-cert and "
            "--tls-key, or put a proxy with a certificate for this name there");
    if (echo->failure == FAILURE_BAD_CERTIFICATE)
        return verdict_fail(verdicts, "certificate", echo->why,
                            "install a current certificate for this name with its whole chain "
                            "(fullchain.pem). For an authority of your own, give --ca-file");
    int64_t days = (echo->certificate_expires_at - clock_seconds(doctor->clock)) / DAY_SECONDS;
    const char *finding = arena_format(doctor->arena, "valid for %lld more days", (long long)days);
    if (doctor->uses_acme) /* that check has the dates, and a short lifetime is no fault */
        finding = "valid";
    else if (echo->certificate_expires_at > 0 && days < RENEWAL_DAYS)
        return verdict_warn(verdicts, "certificate", finding,
                            "renew it; postern's own TLS notices new files by itself");
    if (doctor->ca_file)
        return verdict_warn(verdicts, "certificate",
                            arena_format(doctor->arena, "%s, by --ca-file", finding),
                            "each client must trust that authority too, and hosted ones will not");
    return verdict_pass("certificate", echo->certificate_expires_at > 0 ? finding : "valid");
}

bool doctor_check_connection(struct doctor *doctor)
{
    struct doctor_request request = doctor_echo_request(doctor);
    doctor->echo = doctor_request_send(doctor->arena, &request);
    if (doctor->echo.failure == FAILURE_NO_CONNECTION)
        return verdict_fail(&doctor->verdicts, "connection", doctor->echo.why,
                            "start the proxy or correct \"listen\", and open the port in the "
                            "firewall. Some routers forward a port only for callers outside");
    if (doctor->echo.failure == FAILURE_NO_ANSWER)
        return verdict_fail(&doctor->verdicts, "connection", doctor->echo.why,
                            "the port accepts connections but sends no HTTP response; see what "
                            "listens there, and whether it expects https");
    verdict_pass("connection", arena_format(doctor->arena, "port %d is open", doctor->url.port));
    return !text_equal(doctor->url.scheme, "https") || check_certificate(doctor);
}

static const char *cure_for_wrong_server(const struct doctor_response *echo)
{
    if (text_equal(json_member_text(echo->json, "error"), "invalid_ticket"))
        return "that is a postern with another data directory, or the proxy drops the query; "
               "check --data, and where the proxy sends requests";
    if (echo->status / 100 == 3 || echo->status == 401 || echo->status == 403)
        return "clients pass no redirect, login or bot check in front of postern: turn it off for "
               "this name, or make the public URL the final one";
    if (echo->status >= 500)
        return "the proxy cannot reach postern; give it the address in \"listen\"";
    return "another server answers; have the proxy pass every path of this name to postern";
}

bool doctor_check_identity(struct doctor *doctor)
{
    const struct doctor_response *echo = &doctor->echo;
    if (echo->status == 200 && json_is_string(json_object_get(echo->json, "neighbour")))
        return verdict_pass("identity", "the URL leads to this server");
    /* The target's query may repeat the ticket. */
    struct slice target = {echo->location, strcspn(echo->location, "?")};
    return verdict_fail(&doctor->verdicts, "identity",
                        arena_format(doctor->arena, "the answer is not this server's: HTTP %ld%s%s",
                                     echo->status, target.length ? " to " : "",
                                     arena_text(doctor->arena, target)),
                        cure_for_wrong_server(echo));
}
