#include "tests/unit/model/world.h"

#include <string.h>

const char *const services[] = {"one", "two"};
const char *const user_names[] = {"alice", "bob", [MODEL_NO_USER] = ("client:" ISSUER_WORKLOAD)};

size_t pick(struct world *world, size_t count)
{
    return support_random(&world->random) % count;
}

bool one_in(struct world *world, size_t count)
{
    return pick(world, count) == 0;
}

size_t pick_recent(struct world *world, size_t count)
{
    return count - 1 - pick(world, count > 3 && !one_in(world, 4) ? 3 : count);
}

void set_clock(struct world *world)
{
    const struct clock real = {0};
    world->local.clock.offset_ms =
        world->started_at_ms + world->model.now * 1000 - clock_milliseconds(&real);
}

struct local_reply ask(struct world *world, const char *line, const char *headers, const char *body)
{
    const struct local_request request = {slice_of(line), slice_of(headers), slice_of(body)};
    set_clock(world);
    struct local_reply reply = local_server_ask(&world->local, &world->arena, &request);
    world->last_exchange = TEXT("%s\n%s\n%s\n\n%.1500s", line, headers, body, reply.text);
    return reply;
}

const char *member(struct world *world, struct local_reply reply, const char *name)
{
    const json_t *body = arena_json(&world->arena, json_loads(reply.body.data, 0, NULL));
    return json_string_value(json_object_get(body, name));
}

const char *scope_of(struct world *world, size_t service, bool writes)
{
    const char *name = services[service];
    return writes ? TEXT("%s:read %s:write", name, name) : TEXT("%s:read", name);
}

const char *proof_header(struct world *world, size_t key, const char *path, const char *token)
{
    int64_t now = world->started_at_ms / 1000 + world->model.now;
    return key ? proof_key_header(&world->keys[key], &world->arena, path, token, now) : "";
}

size_t pick_key(struct world *world, size_t usual)
{
    return one_in(world, 5) ? pick(world, 1 + MODEL_KEYS) : usual;
}

static struct local_reply call_whoami(struct world *world, const char *path,
                                      const char *credentials)
{
    return ask(
        world, TEXT("POST %s", path),
        TEXT(JSON "%sMCP-Protocol-Version: 2026-07-28\r\n"
                  "Mcp-Method: tools/call\r\nMcp-Name: whoami\r\n",
             credentials),
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"whoami\","
        "\"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","
        "\"io.modelcontextprotocol/clientCapabilities\":{}}}}");
}

void try_token(struct world *world, size_t token, size_t service, size_t key)
{
    const struct model *model = &world->model;
    const char *path = TEXT("/%s/mcp", services[service]);
    const char *credentials =
        TEXT("Authorization: %s %s\r\n%s", key ? "DPoP" : "Bearer", world->access[token],
             proof_header(world, key, path, world->access[token]));
    struct local_reply reply = call_whoami(world, path, credentials);
    if (!model_admits(model, token, service, key)) {
        EXPECT(reply.status == 401);
        return;
    }
    if (key) {
        world->spent_path = path;
        world->spent_credentials = credentials;
    }
    const char *user = user_names[model->grants[model->access[token].grant].user];
    const char *scope = scope_of(world, service, model->access[token].writes);
    EXPECT(reply.status == 200 && strstr(reply.text, TEXT("\"user\":\"%s\"", user)));
    EXPECT(strstr(reply.text, TEXT("\"scope\":\"%s\"", scope)));
}

void try_at_its_service(struct world *world, size_t token)
{
    const struct model_access *access = &world->model.access[token];
    try_token(world, token, world->model.grants[access->grant].service, access->key);
}

void try_grant(struct world *world, size_t grant)
{
    size_t token = world->model.access_count;
    while (token > 0 && world->model.access[token - 1].grant != grant)
        token--;
    if (token > 0)
        try_at_its_service(world, token - 1);
}

void try_latest(struct world *world)
{
    size_t count = world->model.access_count;
    for (size_t token = count > 3 ? count - 3 : 0; token < count; token++)
        try_at_its_service(world, token);
}

void try_spent_proof(struct world *world)
{
    if (world->spent_path)
        EXPECT(call_whoami(world, world->spent_path, world->spent_credentials).status == 401);
}
