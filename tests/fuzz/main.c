/*
 * libFuzzer's entry points. FUZZ_TARGET names the target, FUZZ_SCRATCH an empty directory, and
 * FUZZ_SECONDS, if it is not empty, how much processor time to spend.
 */
#include "tests/fuzz/fuzz.h"

#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {
    {"acme", fuzz_acme},
    {"config", fuzz_config},
    {"dpop", fuzz_dpop},
    {"form", fuzz_form},
    {"grants", fuzz_grants},
    {"headers", fuzz_headers},
    {"http", fuzz_http},
    {"json", fuzz_json},
    {"jwt", fuzz_jwt},
    {"lines", fuzz_lines},
    {"message", fuzz_message},
    {"metadata", fuzz_metadata},
    {"param_headers", fuzz_param_headers},
    {"redirect", fuzz_redirect},
    {"seal", fuzz_seal},
    {"sse", fuzz_sse},
    {"template", fuzz_template},
    {"webauthn", fuzz_webauthn},
};

/* Through the sanitizer, since the server's log on stderr is thrown away. */
void fuzz_fail(const char *file, int line, const char *property)
{
    char text[1024];
    snprintf(text, sizeof text, "%s:%d: this does not hold: %s", file, line, property);
    __sanitizer_report_error_summary(text);
    abort();
}

struct slice fuzz_part(struct arena *arena, struct slice *rest)
{
    if (!rest->length)
        return SLICE("");
    const char *end = memmem(rest->data, rest->length, "\n~\n", 3);
    size_t length = end ? (size_t)(end - rest->data) : rest->length;
    struct slice part = {memcpy(arena_new(arena, length), rest->data, length), length};
    *rest = slice_after(*rest, length + 3);
    return part;
}

const char *fuzz_text(struct arena *arena, struct slice *rest)
{
    return arena_text(arena, fuzz_part(arena, rest));
}

static void release_buffer(void *buffer)
{
    buffer_free(buffer);
}

struct buffer *fuzz_buffer(struct arena *arena)
{
    struct buffer *buffer = arena_new(arena, sizeof *buffer);
    arena_defer(arena, release_buffer, buffer);
    return buffer;
}

const char *fuzz_directory(void)
{
    const char *directory = getenv("FUZZ_SCRATCH");
    REQUIRE(directory != NULL);
    return directory;
}

static fuzz_target *chosen_target(void)
{
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (text_equal(targets[i].name, getenv("FUZZ_TARGET")))
            return targets[i].run;
    fuzz_fail(__FILE__, __LINE__, "FUZZ_TARGET names a target");
}

/*
 * libFuzzer's own limit is in wall time, which gives fewer runs on a busy machine. SIGUSR1 makes it
 * stop cleanly.
 */
static void limit_processor_time(void)
{
    int64_t seconds = 0;
    if (!slice_to_integer(slice_of(getenv("FUZZ_SECONDS")), &seconds))
        return;
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    REQUIRE(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static fuzz_target *target;
    if (!target) {
        target = chosen_target();
        json_object_seed(1);
        limit_processor_time();
    }
    struct arena arena = {0};
    target(&arena, (struct slice){(const char *)data, size});
    arena_free(&arena);
    return 0;
}
