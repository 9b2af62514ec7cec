#include "authz/client/redirect_uri.h"

#include "core/base/memory.h"
#include "tests/unit/support.h"

static void each_uri_is_judged_by_its_own_shape(void **state)
{
    (void)state;
    static const struct {
        const char *uri;
        enum redirect_kind kind;
        const char *host;
    } cases[] = {
        {"https://app.example/cb?tenant=1", REDIRECT_HTTPS, "app.example"},
        {"HTTPS://App.Example:8443", REDIRECT_HTTPS, "app.example"},
        {"https://localhost.example/cb", REDIRECT_HTTPS, "localhost.example"},
        {"http://localhost:8787/cb", REDIRECT_LOOPBACK, "localhost"},
        {"http://127.0.0.1", REDIRECT_LOOPBACK, "127.0.0.1"},
        {"http://[::1]:1/", REDIRECT_LOOPBACK, "[::1]"},
        {"https://localhost/cb", REDIRECT_LOOPBACK, "localhost"},
        {"cursor://anysphere.cursor-mcp/oauth/callback", REDIRECT_PRIVATE_USE, "cursor://"},
        {"com.example.app:/oauth", REDIRECT_PRIVATE_USE, "com.example.app://"},
        {"app://bank.example/cb", REDIRECT_PRIVATE_USE, "app://"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct redirect_target target = redirect_uri_inspect(&arena, cases[i].uri);
        if (target.kind != cases[i].kind)
            fail_msg("%s is of kind %d", cases[i].uri, target.kind);
        assert_string_equal(target.host, cases[i].host);
    }
    arena_free(&arena);
}

static void dangerous_and_ambiguous_uris_are_unusable(void **state)
{
    (void)state;
    static const char *const uris[] = {
        "",
        "/callback",
        "//app.example/cb",
        "localhost:3000/cb",
        "http://app.example/cb",
        "http://localhost.example/cb",
        "http://127.0.0.1.example/cb",
        "http://localhost@app.example/",
        "https://good.example@app.example/",
        "https://app.example/cb#",
        "https:/app.example",
        "https:///app.example",
        "https:app.example",
        "https://app.example\\@good.example/",
        "https://*.example/cb",
        "https://app%2eexample/",
        "https://\xd0\xb0pp.example/",
        "https://app.example/a b",
        "https://app.example/\r\nX:1",
        "https://app.example/\"><b>",
        "javascript:alert(1)",
        "JavaScript://x/%0aalert(1)",
        " javascript://x",
        "java\tscript://x",
        "data:/text/html,x",
        "file:///etc/passwd",
        "blob://x",
        "vbscript://x",
        "ftp://app.example/",
        "ws://app.example/",
        "intent://x",
        "ms-word://x",
        "urn:ietf:wg:oauth:2.0:oob",
        "c:/windows",
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(uris); i++) {
        struct redirect_target target = redirect_uri_inspect(&arena, uris[i]);
        if (target.kind != REDIRECT_UNUSABLE || !target.problem)
            fail_msg("%s is usable", uris[i]);
        assert_false(redirect_uri_is_registered(&arena, (struct strings){&uris[i], 1}, uris[i]));
    }
    arena_free(&arena);
}

static void only_the_port_of_an_http_loopback_uri_is_free(void **state)
{
    (void)state;
    static const struct {
        const char *registered;
        const char *requested;
        bool matches;
    } cases[] = {
        {"https://app.example/cb", "https://app.example/cb", true},
        {"http://localhost/cb", "http://localhost:51000/cb", true},
        {"http://127.0.0.1:33418", "http://127.0.0.1:5/", true},
        {"http://[::1]:1/cb?a=1", "http://[::1]/cb?a=1", true},
        {"http://localhost/cb", "http://127.0.0.1/cb", false},
        {"http://localhost/cb", "http://localhost:1/cb/", false},
        {"http://localhost/cb", "http://localhost:1/x/../cb", false},
        {"http://localhost/cb", "http://localhost:1/cb?", false},
        {"http://localhost/cb", "http://localhost:1/cb#x", false},
        {"http://localhost/cb", "http://x@localhost:1/cb", false},
        {"http://localhost/cb", "http://localhost:1@app.example/cb", false},
        {"http://localhost/cb", "https://localhost/cb", false},
        {"https://localhost/cb", "https://localhost:1/cb", false},
        {"https://app.example/cb", "https://app.example:8443/cb", false},
        {"https://app.example/cb", "https://APP.example/cb", false},
        {"https://app.example/cb", "https://app.example/cb2", false},
        {"app://localhost/cb", "app://localhost:1/cb", false},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strings registered = {&cases[i].registered, 1};
        if (redirect_uri_is_registered(&arena, registered, cases[i].requested) != cases[i].matches)
            fail_msg("%s against %s", cases[i].requested, cases[i].registered);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_uri_is_judged_by_its_own_shape),
        cmocka_unit_test(dangerous_and_ambiguous_uris_are_unusable),
        cmocka_unit_test(only_the_port_of_an_http_loopback_uri_is_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
