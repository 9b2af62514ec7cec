/* postern client add | list | remove */
#include "app/cli/command.h"
#include "authz/client/client_metadata.h"
#include "authz/sso/claims.h"
#include "core/base/file.h"
#include "core/crypto/random.h"
#include "core/policy/issuer.h"
#include "store/oauth/client_admin.h"

#include <string.h>

static const struct flag add_flags[] = {
    {.name = "redirect-uri",
     .value = "URI",
     .help = "where its users are sent back after they sign in",
     .repeatable = true},
    {.name = "public", .help = "give it no secret, as for a desktop or browser app"},
    {.name = "device", .help = "let it use the device grant, where its users enter a code"},
    {.name = "service",
     .value = "S",
     .help = "let it get tokens for S with no user, and introspect tokens of S"},
    {.name = "scope",
     .value = "\"A B\"",
     .help = "the most that those tokens may do (default: read)"},
    {.name = "jwks", .value = "FILE", .help = "its public keys, for private_key_jwt and no secret"},
    {.name = "jwks-uri", .value = "URL", .help = "likewise, but fetched from there"},
    {.name = "workload-issuer",
     .value = "URL",
     .help = "no secret: it presents a token from this issuer (with --service)"},
    {.name = "workload-subject", .value = "SUB", .help = "the exact sub of that token"},
    {.name = "workload-reuse", .help = "accept such a token until it expires, and not just once"},
    {.name = "json", .help = "print JSON"},
    {0},
};

static const char *read_workload(struct invocation *invocation, struct workload *workload)
{
    *workload = (struct workload){
        .issuer = flag_value(invocation, "workload-issuer"),
        .subject = flag_value(invocation, "workload-subject"),
        .may_reuse = flag_is_set(invocation, "workload-reuse"),
    };
    if (!workload->issuer && !workload->subject && !workload->may_reuse)
        return NULL;
    if (!workload->issuer || !workload->subject || !flag_value(invocation, "service"))
        return "a workload needs --service, --workload-issuer and --workload-subject";
    if (flag_is_set(invocation, "device") || flag_values(invocation, "redirect-uri").count > 0)
        return "a workload acts for no user, so it takes no --device and no --redirect-uri";
    if (!claims_is_identifier(workload->subject) || strchr(workload->subject, '*'))
        return "--workload-subject is one whole sub of 1 to 255 characters, with no wildcard";
    const char *problem = issuer_url_problem(&invocation->arena, workload->issuer);
    return problem ? arena_format(&invocation->arena, "--workload-issuer %s", problem) : NULL;
}

static const char *usage_problem(const struct invocation *invocation)
{
    bool has_keys = flag_value(invocation, "jwks") || flag_value(invocation, "jwks-uri");
    if (flag_is_set(invocation, "public") && (has_keys || flag_value(invocation, "service")))
        return "a --public client cannot authenticate, so it takes no --service and no keys";
    if (flag_value(invocation, "scope") && !flag_value(invocation, "service"))
        return "--scope needs --service; a client with users gets the scopes that they allow";
    return NULL;
}

static bool add_key_file(const char *path, json_t *given, struct error *error)
{
    struct buffer text = {.limit = 65536};
    bool read = file_read(path, &text, error);
    json_t *set = read ? json_loads(buffer_text(&text), JSON_REJECT_DUPLICATES, NULL) : NULL;
    buffer_wipe(&text);
    if (read && !set)
        return error_set(error, "%s is not JSON; --jwks takes a JWK Set", path);
    return json_object_set_new(given, "jwks", set) == 0;
}

static bool add_text(json_t *container, const char *key, const char *text, struct error *error)
{
    json_t *value = json_string(text);
    if (!value)
        return error_set(error, "\"%s\" is not UTF-8", text);
    return (key ? json_object_set_new(container, key, value)
                : json_array_append_new(container, value)) == 0;
}

/* The flags, as the RFC 7591 metadata that a client would have sent. */
static bool describe_flags(struct invocation *invocation, json_t *given, struct error *error)
{
    const char *key_file = flag_value(invocation, "jwks");
    const char *keys_uri = flag_value(invocation, "jwks-uri");
    const char *method = key_file || keys_uri ? "private_key_jwt" : "client_secret_basic";
    if (flag_is_set(invocation, "public"))
        method = "none";

    if (flag_is_set(invocation, "device"))
        json_object_set_new(
            given, "grant_types",
            json_pack("[sss]", "authorization_code", "refresh_token", DEVICE_CODE_GRANT));
    struct strings uris = flag_values(invocation, "redirect-uri");
    json_t *list = json_array();
    json_object_set_new(given, "redirect_uris", list);
    for (size_t i = 0; i < uris.count; i++) {
        if (!add_text(list, NULL, uris.items[i], error))
            return false;
    }
    return add_text(given, "client_name", invocation->operand, error) &&
           add_text(given, "token_endpoint_auth_method", method, error) &&
           (!keys_uri || add_text(given, "jwks_uri", keys_uri, error)) &&
           (!key_file || add_key_file(key_file, given, error));
}

static enum exit_status read_flags(struct invocation *invocation, struct stored_client *client,
                                   json_t **metadata)
{
    struct arena *arena = &invocation->arena;
    const char *problem = usage_problem(invocation);
    if (!problem)
        problem = read_workload(invocation, &client->workload);
    if (problem)
        return command_fail(EXIT_USAGE, "%s", problem);
    json_t *given = arena_json(arena, json_object());
    struct error error;
    if (!describe_flags(invocation, given, &error))
        return command_fail(EXIT_USAGE, "%s", error.message);
    struct oauth_error refusal = client_metadata_accept(arena, given, client->kind, metadata);
    if (refusal.code)
        return command_fail(EXIT_USAGE, "%s", refusal.description);
    if (client->workload.issuer)
        json_object_set_new(*metadata, "token_endpoint_auth_method", json_string("jwt-bearer"));
    client_metadata_store(arena, *metadata, client);
    if (!text_equal(client->name, invocation->operand))
        return command_fail(EXIT_USAGE, "a client's name is 1 to 80 visible characters");
    if (!flag_value(invocation, "service"))
        return EXIT_DONE;

    struct served service = {0};
    enum exit_status status = command_service_and_scope(invocation, &service, &client->scope);
    if (status == EXIT_DONE && service.destination)
        return command_fail(EXIT_USAGE,
                            "service \"%s\" works with each user's own credentials, and a machine "
                            "client has no user; use a user's personal token instead",
                            service.name);
    client->service = service.name;
    return status;
}

static void print_credentials(struct invocation *invocation, const char *id, const char *secret)
{
    if (flag_is_set(invocation, "json")) {
        command_print_json(arena_json(
            &invocation->arena, json_pack("{ss ss*}", "client_id", id, "client_secret", secret)));
        return;
    }
    printf("client_id:     %s\n", id);
    if (secret)
        printf("client_secret: %s\nKeep the secret now: it cannot be shown again.\n", secret);
}

static enum exit_status run_add(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    struct stored_client client = {.id = random_id(arena, ""),
                                   .kind = CLIENT_PREREGISTERED,
                                   .created_at = clock_seconds(&invocation->clock)};
    json_t *metadata = NULL;
    enum exit_status status = read_flags(invocation, &client, &metadata);
    if (status != EXIT_DONE)
        return status;
    const char *secret = NULL;
    if (client_metadata_needs_secret(metadata))
        secret = client_secret_new(arena, "postern_secret_", &client.secret_hash);
    enum store_result result = store_add_client(invocation->store, &client, 0);
    if (result != STORE_OK)
        return command_store_failed(result);
    if (!client.service && !flag_is_set(invocation, "device") &&
        flag_values(invocation, "redirect-uri").count == 0)
        log_warning(&invocation->log, "with no --redirect-uri, --device or --service it gets no "
                                      "token, except for an ID-JAG");
    print_credentials(invocation, client.id, secret);
    return EXIT_DONE;
}

const struct command command_client_add = {
    .name = "client add",
    .operand = "NAME",
    .summary = "Register a client by hand, and print its credentials",
    .examples = "postern client add \"Team app\" --redirect-uri https://app.example.com/callback\n"
                "postern client add nightly --service notes --scope notes:write --json\n"
                "postern client add terminal --public --device\n"
                "postern client add ci --service notes --workload-issuer https://ci.example.com "
                "--workload-subject deploy\n",
    .flags = add_flags,
    .uses_store = true,
    .may_create_store = true,
    .run = run_add,
};

static void add_row(void *rows, const struct stored_client *client)
{
    json_array_append_new(
        rows, json_pack("{ss ss? ss ss? ss? sb sI ss* ss*}", "client_id", client->id, "name",
                        client->name, "kind", client_kind_name(client->kind), "service",
                        client->service, "scope", client->scope, "disabled", client->disabled,
                        "created_at", (json_int_t)client->created_at, "workload_issuer",
                        client->workload.issuer, "workload_subject", client->workload.subject));
}

static enum exit_status run_list(struct invocation *invocation)
{
    static const struct column columns[] = {
        {"client_id", false}, {"name", false},     {"kind", false},      {"service", false},
        {"scope", false},     {"disabled", false}, {"created_at", true},
    };
    json_t *rows = arena_json(&invocation->arena, json_array());
    enum store_result result = store_each_client(invocation->store, add_row, rows);
    if (result != STORE_OK)
        return command_store_failed(result);
    command_print_list(invocation, rows, columns, COUNT_OF(columns));
    return EXIT_DONE;
}

const struct command command_client_list = {
    .name = "client list",
    .summary = "List the clients of every kind",
    .examples = "postern client list --json\n",
    .flags = json_flag,
    .uses_store = true,
    .run = run_list,
};

struct name_search {
    struct invocation *invocation;
    const char *client_id;
    size_t matches;
};

/* Anyone can register any name, so only the names that an administrator gave count. */
static void match_name(void *context, const struct stored_client *client)
{
    struct name_search *search = context;
    if (client->kind == CLIENT_PREREGISTERED &&
        text_equal(client->name, search->invocation->operand) && search->matches++ == 0)
        search->client_id = arena_string(&search->invocation->arena, client->id);
}

static enum exit_status run_remove(struct invocation *invocation)
{
    struct name_search search = {.invocation = invocation};
    enum store_result result =
        store_change_client(invocation->store, invocation->operand, CLIENT_REMOVE, NULL);
    if (result == STORE_NOT_FOUND) {
        result = store_each_client(invocation->store, match_name, &search);
        if (search.matches > 1)
            return command_fail(EXIT_FAILED, "%zu clients are named \"%s\"; give the client_id",
                                search.matches, invocation->operand);
        if (result == STORE_OK)
            result = store_change_client(invocation->store, search.client_id, CLIENT_REMOVE, NULL);
    }
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "there is no client \"%s\"; see `postern client list`",
                            invocation->operand);
    return result == STORE_OK ? EXIT_DONE : command_store_failed(result);
}

const struct command command_client_remove = {
    .name = "client remove",
    .operand = "CLIENT",
    .summary = "Remove a client and revoke its grants, by its id or the name that you gave it",
    .examples = "postern client remove nightly\n",
    .uses_store = true,
    .run = run_remove,
};
