#include "core/base/memory.h"
#include "core/policy/policy.h"
#include "core/policy/scope.h"
#include "tests/unit/support.h"

#define WORDS(...)                                                                                 \
    ((struct strings){(const char *const[]){__VA_ARGS__},                                          \
                      sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *)})

#define ADMIN_SCOPE ((scope_set)4)

static const struct principal admin = {.user_id = "1", .user_name = "root", .admin = true};
static const struct principal stranger = {.user_id = "2", .user_name = "bob"};
static const struct principal machine = {.client_id = "robot"};

static struct service files_with(struct scope scopes[3])
{
    scopes[0] = (struct scope){.name = "files:read"};
    scopes[1] = (struct scope){.name = "files:write"};
    scopes[2] = (struct scope){.name = "files:admin"};
    return (struct service){.name = "files",
                            .path = "/files/mcp",
                            .url = "http://127.0.0.1:8750/files/mcp",
                            .scopes = scopes,
                            .scope_count = 3,
                            .backend.kind = BACKEND_STDIO};
}

static void by_default_only_admins_get_in_and_hold_new_scopes(void **state)
{
    (void)state;
    struct scope scopes[3];
    struct service service = files_with(scopes);
    assert_int_equal(service_scopes_allowed(&service, &admin), 7);
    assert_int_equal(service_scopes_allowed(&service, &stranger), 0);
    service.backend.kind = BACKEND_NOTES;
    assert_int_equal(service_scopes_allowed(&service, &stranger), SCOPE_READ | SCOPE_WRITE);
}

static void allow_lists_bind_admins_too(void **state)
{
    (void)state;
    struct scope scopes[3];
    struct service service = files_with(scopes);
    struct principal member = stranger;
    member.groups = WORDS("staff");
    service.restricted = true;
    service.allow = WORDS("@staff");
    assert_int_equal(service_scopes_allowed(&service, &admin), 0);
    assert_int_equal(service_scopes_allowed(&service, &stranger), 0);
    assert_int_equal(service_scopes_held(&service, &member, "files:admin"), SCOPE_READ);

    scopes[2] = (struct scope){"files:admin", true, WORDS("bob")};
    assert_int_equal(service_scopes_held(&service, &member, "files:admin"),
                     SCOPE_READ | ADMIN_SCOPE);
    assert_int_equal(service_scopes_held(&service, &member, "other:write"), 0);
    scopes[0].restricted = true;
    assert_int_equal(service_scopes_allowed(&service, &member), 0);
}

static void a_machine_cannot_use_a_service_that_needs_a_user(void **state)
{
    (void)state;
    struct scope scopes[3];
    struct service service = files_with(scopes);
    assert_int_equal(service_scopes_held(&service, &machine, "files:read"), SCOPE_READ);
    service.backend.needs_user = true;
    assert_int_equal(service_scopes_held(&service, &machine, "files:read"), 0);
}

static void a_tool_needs_the_scope_of_every_glob_that_matches(void **state)
{
    (void)state;
    struct scope scopes[3];
    struct service service = files_with(scopes);
    const struct tool_rule rules[] = {{"move_*", ADMIN_SCOPE}, {"*_file", SCOPE_WRITE}};
    service.tool_rules = rules;
    service.tool_rule_count = COUNT_OF(rules);
    assert_int_equal(service_tool_scopes(&service, "move_file", true), ADMIN_SCOPE | SCOPE_WRITE);
    assert_int_equal(service_tool_scopes(&service, "list", true), SCOPE_READ);
    assert_int_equal(service_tool_scopes(&service, "list", false), SCOPE_WRITE);
    assert_false(scope_covers(ADMIN_SCOPE, SCOPE_WRITE));
    assert_true(scope_covers(scope_with_implied(&service, ADMIN_SCOPE), SCOPE_READ));

    service.only_included_tools = true;
    assert_false(service_offers_tool(&service, "list"));
    service.include_tools = WORDS("l*");
    service.exclude_tools = WORDS("link");
    assert_true(service_offers_tool(&service, "list"));
    assert_false(service_offers_tool(&service, "link"));
}

static void a_resource_is_known_by_its_spellings_and_no_others(void **state)
{
    (void)state;
    static const char *const same[] = {"HTTP://LOCALHOST:8750/files/mcp/",
                                       "http://[::1]:8750/files/mcp"};
    static const char *const other[] = {
        "https://127.0.0.1:8750/files/mcp",  "http://127.0.0.1:8751/files/mcp",
        "http://127.0.0.1:8750/FILES/mcp",   "http://127.0.0.1:8750/files/mcp#x",
        "http://127.0.0.1:8750/files/mcp/x", "http://a@127.0.0.1:8750/files/mcp",
        "http://example.com:8750/files/mcp", "http://127.0.0.1:8750/x/../files/mcp",
    };
    struct scope scopes[3];
    struct service service = files_with(scopes);
    const struct policy policy = {.services = &service, .service_count = 1};
    for (size_t i = 0; i < COUNT_OF(same); i++)
        assert_ptr_equal(policy_service_for_resource(&policy, same[i]), &service);
    for (size_t i = 0; i < COUNT_OF(other); i++)
        assert_null(policy_service_for_resource(&policy, other[i]));
}

static void host_lists_match_whole_labels(void **state)
{
    (void)state;
    struct strings hosts = WORDS("example.com", "*.example.org");
    assert_true(policy_host_is_listed(hosts, "example.com."));
    assert_true(policy_host_is_listed(hosts, "a.b.example.org"));
    assert_false(policy_host_is_listed(hosts, "a.example.com"));
    assert_false(policy_host_is_listed(hosts, "badexample.org"));
}

static void names_are_safe_in_paths_and_arguments(void **state)
{
    (void)state;
    static const char *const refused[] = {"",      "..",   ".a", "-rf", "a/b",     "a b",
                                          "Alice", "a..b", "@a", "*",   "client:a"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_non_null(principal_name_problem(refused[i]));
    assert_null(principal_name_problem("a.b-c_9"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(by_default_only_admins_get_in_and_hold_new_scopes),
        cmocka_unit_test(allow_lists_bind_admins_too),
        cmocka_unit_test(a_machine_cannot_use_a_service_that_needs_a_user),
        cmocka_unit_test(a_tool_needs_the_scope_of_every_glob_that_matches),
        cmocka_unit_test(a_resource_is_known_by_its_spellings_and_no_others),
        cmocka_unit_test(host_lists_match_whole_labels),
        cmocka_unit_test(names_are_safe_in_paths_and_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
