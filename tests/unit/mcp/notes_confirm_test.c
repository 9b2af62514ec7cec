#include "mcp/notes/confirm.h"
#include "tests/unit/support.h"

/* Sends an acceptance, with the requestState of `asked`, in a later request of this client. */
static enum confirmation answer(const struct notes_request *asked, int64_t seconds_later,
                                const char *client_id)
{
    struct buffer params = {0};
    write_object(&params, NULL);
    write_span(&params, "requestState", span_get(buffer_slice(&asked->result), "requestState"));
    write_span(&params, "inputResponses",
               SLICE("{\"confirm\":{\"action\":\"accept\",\"content\":{\"confirm\":true}}}"));
    write_object_end(&params);
    struct notes_request retry = {
        .sealer = asked->sealer,
        .now = asked->now + seconds_later,
        .principal = {.user_id = asked->principal.user_id, .client_id = client_id},
        .params = buffer_slice(&params),
    };
    int64_t revision;
    enum confirmation confirmation = confirm_read(&retry, "title", &revision);
    arena_free(&retry.arena);
    buffer_free(&params);
    return confirmation;
}

static void a_confirmation_lasts_ten_minutes_for_one_client(void **state)
{
    (void)state;
    char *directory = support_directory();
    struct error error;
    struct sealer *sealer = sealer_open(directory, &error);
    struct notes_request asked = {
        .sealer = sealer,
        .now = 1000,
        .principal = {.user_id = "ann", .client_id = "editor"},
    };
    write_object(&asked.result, NULL);
    confirm_ask(&asked, &(struct note){.title = "title", .revision = 7});
    write_object_end(&asked.result);

    assert_int_equal(answer(&asked, 599, "editor"), CONFIRMATION_GIVEN);
    assert_int_equal(answer(&asked, 600, "editor"), CONFIRMATION_INVALID);
    assert_int_equal(answer(&asked, 0, "another"), CONFIRMATION_INVALID);
    assert_int_equal(answer(&asked, 0, NULL), CONFIRMATION_INVALID);

    buffer_free(&asked.result);
    arena_free(&asked.arena);
    sealer_close(sealer);
    support_remove_directory(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_confirmation_lasts_ten_minutes_for_one_client),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
