/* How a client gets its id, and how it authenticates. */
#include "app/lab/rules/rule.h"

#include "app/lab/fixtures.h"
#include "authz/client/cimd.h"
#include "authz/client/client_metadata.h"

#define HAD_AN_ID "the client had an id already"

static const struct entry *server_metadata(const struct transcript *transcript)
{
    return FIND(transcript, .step = STEP_SERVER_METADATA, .succeeded = true);
}

static struct rule_outcome check_registers(const struct transcript *transcript)
{
    const struct entry *metadata = server_metadata(transcript);
    const struct entry *registration = FIND(transcript, .step = STEP_REGISTER, .succeeded = true);
    if (!registration && FIND(transcript, .is = is_accepted_login))
        return undecided(HAD_AN_ID);
    if (transcript->profile == PROFILE_OAUTH && !FIND(transcript, .step = STEP_REGISTER))
        return undecided("the client did not try dynamic registration, which is optional");
    return must_continue(transcript, metadata, registration, "it did not register");
}

static struct rule_outcome check_refresh_grant(const struct transcript *transcript)
{
    const struct entry *registration = FIND(transcript, .step = STEP_REGISTER);
    if (!registration)
        return not_exercised("the client did not register");
    struct arena arena = {0};
    bool listed = strings_contain(client_metadata_list(&arena, registration->body, "grant_types"),
                                  "refresh_token");
    arena_free(&arena);
    return listed ? passed("grant_types has refresh_token", registration, NULL)
                  : failed("grant_types lacks refresh_token", registration, NULL);
}

static struct rule_outcome check_error_reported(const struct transcript *transcript)
{
    const struct entry *refusal = FIND(transcript, .fault = FAULT_REGISTER_REFUSED);
    if (FIND_AFTER(refusal, .is = is_accepted_login))
        return undecided("the client had another id to fall back on");
    return must_report(transcript, refusal, FIND_AFTER(refusal, .step = STEP_AUTHORIZE),
                       "it began a login although its registration was refused");
}

static struct rule_outcome check_changes_accepted(const struct transcript *transcript)
{
    const struct entry *registration = FIND(transcript, .fault = FAULT_REGISTER_ALTERED);
    return must_tolerate(transcript, registration,
                         FIND_AFTER(registration, .is = is_accepted_login),
                         "it gave up over changes that do not affect it");
}

static struct rule_outcome check_registration_checked(const struct transcript *transcript)
{
    EACH (registration, transcript, .fault = FAULT_REGISTER_UNUSABLE) {
        const struct entry *login =
            FIND_AFTER(registration, .step = STEP_AUTHORIZE, .client_id = registration->client_id);
        if (login)
            return failed("it sent the user to log in, with no way to authenticate as registered",
                          registration, login);
    }
    return must_stop(transcript, FIND(transcript, .fault = FAULT_REGISTER_UNUSABLE), NULL, NULL);
}

static struct rule_outcome check_document(const struct transcript *transcript)
{
    const struct entry *metadata = server_metadata(transcript);
    const struct entry *registration = FIND(transcript, .step = STEP_REGISTER);
    const struct entry *login = FIND(transcript, .step = STEP_AUTHORIZE);
    if (registration)
        return failed("it registered, although metadata documents were on offer", metadata,
                      registration);
    if (login && login->client_id && !cimd_is_url(login->client_id))
        return undecided(HAD_AN_ID);
    return must_continue(transcript, metadata, served_after(login),
                         "it did not log in with the URL of a metadata document");
}

static struct rule_outcome check_preregistration(const struct transcript *transcript)
{
    const struct entry *metadata = server_metadata(transcript);
    const struct entry *registration = FIND(transcript, .step = STEP_REGISTER);
    if (registration)
        return failed("it tried to register, which is not on offer", metadata, registration);
    const struct entry *issue =
        FIND(transcript, .client_id = FIXTURE_CLIENT, .is = entry_got_token);
    if (!issue && FIND(transcript, .is = entry_got_token))
        return undecided(HAD_AN_ID);
    return must_continue(transcript, metadata ? metadata : issue, served_after(issue),
                         "it did not log in with the credentials that it was given");
}

static struct rule_outcome check_method(const struct transcript *transcript)
{
    const struct entry *metadata = FIND(transcript, .fault = FAULT_SERVER_ONE_METHOD);
    const struct entry *refused = FIND(transcript, .fault = FAULT_TOKEN_ONE_METHOD);
    const struct entry *token = FIND(transcript, .is = entry_got_token);
    if (refused)
        return failed("it authenticated in a way that is not offered", metadata, refused);
    return token ? passed("it authenticated in the one way that is offered", metadata, token)
                 : not_exercised("no token request was accepted");
}

static struct rule_outcome check_machine_grant(const struct transcript *transcript)
{
    const struct entry *metadata = server_metadata(transcript);
    const struct entry *login = FIND(transcript, .step = STEP_AUTHORIZE);
    if (login)
        return failed("it began a user's login, which is not on offer", metadata, login);
    const struct entry *request = FIND(transcript, .grant_type = "client_credentials");
    return must_continue(transcript, metadata ? metadata : request, served_after(request),
                         "it did not get and use a token by client_credentials");
}

static struct rule_outcome check_assertion(const struct transcript *transcript)
{
    struct rule_outcome outcome = not_exercised("the client did not try client_credentials");
    EACH (request, transcript, .step = STEP_TOKEN, .grant_type = "client_credentials") {
        if (!text_equal(request->authentication, "private_key_jwt"))
            return failed("it sent no client_assertion", request, NULL);
        if (text_equal(entry_got(request, "error"), "invalid_client"))
            return failed("its assertion is not valid; the reply says why", request, NULL);
        if (entry_succeeded(request))
            outcome = passed("its assertion is valid", request, NULL);
    }
    return outcome;
}

#define DYNAMIC MCP_REGISTRATION("Dynamic Client Registration", "dynamic-client-registration")

const struct rule rules_registration[] = {
    {"registers", SHOULD, .check = check_registers, DYNAMIC,
     "Register at registration_endpoint when you have no other way to get a client id.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("7591", "3.1")}},
    {"refresh-grant-registered", SHOULD, .check = check_refresh_grant,
     MCP_CORE("Refresh Tokens", "refresh-tokens"),
     "List refresh_token in grant_types, or you may get no refresh token.",
     .applies_to = MCP_CLIENTS},
    {"registration-error-reported", SHOULD, .check = check_error_reported, DYNAMIC,
     "Stop when registration is refused, and show the error and its description.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("7591", "3.2.2")}},
    {"registration-changes-accepted", SHOULD, .check = check_changes_accepted, RFC("7591", "3.2.1"),
     "Expect the server to replace, drop and add metadata, and ignore what you do not need.",
     .applies_to = ALL_CLIENTS},
    {"registration-checked", SHOULD, .check = check_registration_checked, RFC("7591", "3.2.1"),
     "Check the token_endpoint_auth_method that was registered before you involve the user.",
     .applies_to = ALL_CLIENTS},
    {"document-used", SHOULD, .check = check_document,
     MCP_REGISTRATION("Client ID Metadata Documents", "client-id-metadata-documents"),
     "Use the URL of your metadata document as client_id when the server supports that.",
     .applies_to = MCP_CLIENTS},
    {"preregistration-used", SHOULD, .check = check_preregistration,
     MCP_REGISTRATION("Pre-registration", "pre-registration"),
     "Take a client id and secret from configuration, and prefer them to registering.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("6749", "2")}},
    {"token-auth-method", MUST, .check = check_method, RFC("7591", "2"),
     "Authenticate by the token_endpoint_auth_method in the registration's reply, which may not be "
     "the one that you asked for.",
     .applies_to = ALL_CLIENTS},
    {"machine-grant-used", SHOULD, .check = check_machine_grant, RFC("6749", "4.4"),
     "With a machine client's credentials, ask for client_credentials and open no browser.",
     .applies_to = ALL_CLIENTS},
    {"assertion-signed", MUST, .check = check_assertion, RFC("7523", "3"),
     "Sign a short-lived JWT with the client id as iss and sub, the issuer as aud, and a new jti.",
     .applies_to = ALL_CLIENTS},
    {0},
};
