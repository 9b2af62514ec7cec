#include "core/base/memory.h"
#include "core/json/write.h"
#include "mcp/keys.h"
#include "mcp/message.h"
#include "tests/unit/support.h"

#include <string.h>

#define CALL "{'jsonrpc':'2.0','id':7,'method':'tools/call',"

struct reading {
    struct arena arena;
    struct message message;
    struct rpc_error error;
};

/* Returns the error's code, or 0. In `text`, ' stands for ". */
static int64_t read_text(struct reading *reading, const char *text)
{
    char *json = arena_string(&reading->arena, text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct slice value = json_scan(slice_of(json), NULL);
    assert_non_null(value.data);
    if (message_read(&reading->arena, value, &reading->message, &reading->error))
        return 0;
    assert_non_null(reading->error.message);
    return reading->error.code;
}

static void expect_each(const char *const *texts, size_t count, int64_t code)
{
    struct reading reading = {0};
    for (size_t index = 0; index < count; index++) {
        if (read_text(&reading, texts[index]) != code)
            fail_msg("expected %d for %s", (int)code, texts[index]);
    }
    arena_free(&reading.arena);
}

static void reads_each_kind_as_spans(void **state)
{
    (void)state;
    struct reading reading = {0};
    const struct message *message = &reading.message;
    assert_int_equal(read_text(&reading, "{'params':{'_m\\u0065ta':{'x':0.10}},'id':1e2,"
                                         "'method':'tools\\/call','jsonrpc':'2.0'}"),
                     0);
    assert_int_equal(message->kind, MESSAGE_REQUEST);
    assert_string_equal(message->method, "tools/call");
    assert_true(slice_is(message->id, "1e2") && slice_is(message->meta, "{\"x\":0.10}"));

    assert_int_equal(read_text(&reading, "{'jsonrpc':'2.0','method':'n','params':null}"), 0);
    assert_int_equal(message->kind, MESSAGE_NOTIFICATION);
    assert_null(message->params.data);

    assert_int_equal(read_text(&reading, "{'jsonrpc':'2.0','id':'a','result':{},'error':null}"), 0);
    assert_int_equal(message->kind, MESSAGE_RESPONSE);
    assert_true(slice_is(message->outcome.result, "{}"));

    assert_int_equal(
        read_text(&reading,
                  "{'jsonrpc':'2.0','id':null,'error':{'code':-1,'message':'m','data':0}}"),
        0);
    assert_null(message->id.data);
    assert_int_equal(message->outcome.error.code, -1);
    assert_string_equal(message->outcome.error.message, "m");
    assert_true(slice_is(message->outcome.error.data, "0"));
    arena_free(&reading.arena);
}

static void refuses_what_two_parsers_could_read_differently(void **state)
{
    (void)state;
    static const char *const texts[] = {
        CALL "'method':'ping'}",
        CALL "'m\\u0065thod':'ping'}",
        CALL "'METHOD':'ping'}",
        CALL "'Params':{'name':'write'}}",
        CALL "'param\xC5\xBF':{'name':'write'}}",
        CALL "'param\\u017f':{'name':'write'}}",
        CALL "'params':{'name':'read','name':'write'}}",
        CALL "'params':{'name':'read','\\u006eame':'write'}}",
        CALL "'params':{'Name':'write'}}",
        CALL "'params':{'name':'read','name\\u0000':'write'}}",
        CALL "'params':{'name':'read','name\\ud800':'write'}}",
        CALL "'params':{'tas\\u212aId':'theirs'}}",
        CALL "'params':{'ur\\u0131':'x'}}",
        CALL "'params':{'ur\\u0130':'x'}}",
        CALL "'params':{'other':1,'OTHER':2}}",
        CALL "'params':{'_META':{}}}",
        CALL "'params':{'_meta':{'progresstoken':1}}}",
        CALL "'params':{'_meta':{'io.modelcontextprotocol/ClientCapabilities':{}}}}",
        CALL "'params':{'_meta':{'a':1,'a':1}}}",
        CALL "'result':{}}",
        "{'jsonrpc':'2.0','id':1,'result':{},'Method':'tools/call'}",
        "{'jsonrpc':'2.0','id':1,'method':'ping\\u0000tools/call'}",
    };
    expect_each(texts, COUNT_OF(texts), RPC_INVALID_REQUEST);
}

static void leaves_arguments_and_unknown_keys_alone(void **state)
{
    (void)state;
    static const char *const texts[] = {
        CALL "'params':{'name':'x','arguments':{'Name':1,'name':2,'name':3,'\\u0000':4}}}",
        CALL "'params':{'Other':1,'\\u540d':2,'\\u5b57':3,'':4,'_meta':null},'extra':[]}",
    };
    expect_each(texts, COUNT_OF(texts), 0);
}

static void refuses_what_is_not_json_rpc(void **state)
{
    (void)state;
    static const char *const envelopes[] = {
        "[]",
        "{'id':1,'method':'ping'}",
        "{'jsonrpc':2.0,'id':1,'method':'ping'}",
        "{'jsonrpc':'2.0','id':null,'method':'ping'}",
        "{'jsonrpc':'2.0','id':{},'method':'ping'}",
        "{'jsonrpc':'2.0','id':1,'method':5}",
        "{'jsonrpc':'2.0','id':1}",
        "{'jsonrpc':'2.0','result':{}}",
        "{'jsonrpc':'2.0','id':1,'result':5}",
        "{'jsonrpc':'2.0','id':1,'result':{},'error':{'code':1,'message':''}}",
        "{'jsonrpc':'2.0','id':1,'error':{'code':'1','message':''}}",
        "{'jsonrpc':'2.0','id':1,'error':{'code':1}}",
    };
    expect_each(envelopes, COUNT_OF(envelopes), RPC_INVALID_REQUEST);
    static const char *const params[] = {CALL "'params':['name','x']}",
                                         CALL "'params':{'_meta':5}}"};
    expect_each(params, COUNT_OF(params), RPC_INVALID_PARAMS);
}

static void keeps_the_id_of_a_refused_request(void **state)
{
    (void)state;
    struct reading reading = {0};
    assert_int_equal(read_text(&reading, "{'Params':{},'jsonrpc':'2.0','method':'m','id':'late'}"),
                     RPC_INVALID_REQUEST);
    assert_true(slice_is(reading.message.id, "\"late\""));
    assert_non_null(strstr(reading.error.message, "\"params\""));
    arena_free(&reading.arena);
}

static const char *problem_with_keys(struct arena *arena, int count, const char *last)
{
    struct buffer object = {0};
    write_object(&object, NULL);
    for (int index = 1; index < count; index++)
        write_integer(&object, arena_format(arena, "key%d", index), 0);
    write_integer(&object, last, 0);
    write_object_end(&object);
    const char *problem = keys_read(arena, buffer_slice(&object), (const char *[]){NULL}, NULL);
    buffer_free(&object);
    return problem;
}

static void checks_many_keys_and_refuses_too_many(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_null(problem_with_keys(&arena, KEYS_MAX, "last"));
    assert_non_null(strstr(problem_with_keys(&arena, KEYS_MAX, "KEY1"), "twice"));
    assert_non_null(strstr(problem_with_keys(&arena, KEYS_MAX + 1, "last"), "more than"));
    arena_free(&arena);
}

static void writes_whole_messages(void **state)
{
    (void)state;
    struct buffer out = {0};
    write_array(&out, NULL);
    message_write_request(&out, SLICE_ABSENT, "n", SLICE_ABSENT);
    message_write_response(&out, SLICE("1.0"), &(struct outcome){.result = SLICE("{ }")});
    message_write_response(&out, SLICE_ABSENT, &(struct outcome){.error = {-1, "m", SLICE("0")}});
    write_array_end(&out);
    assert_string_equal(
        buffer_text(&out),
        "[{\"jsonrpc\":\"2.0\",\"method\":\"n\"},{\"jsonrpc\":\"2.0\",\"id\":1.0,\"result\":{ }},"
        "{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-1,\"message\":\"m\",\"data\":0}}]");
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_kind_as_spans),
        cmocka_unit_test(refuses_what_two_parsers_could_read_differently),
        cmocka_unit_test(leaves_arguments_and_unknown_keys_alone),
        cmocka_unit_test(refuses_what_is_not_json_rpc),
        cmocka_unit_test(keeps_the_id_of_a_refused_request),
        cmocka_unit_test(checks_many_keys_and_refuses_too_many),
        cmocka_unit_test(writes_whole_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
