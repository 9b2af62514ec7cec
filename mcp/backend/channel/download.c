#include "mcp/backend/channel/download.h"

#include "mcp/backend/channel/child.h"

#include <string.h>

static const char downloaders[] = "npx npm pnpx pnpm yarn bunx deno uvx uv pipx";

/* Any answer, even an error, shows that the server has been installed. */
static const char question[] = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}";

void download_stop(struct download *download)
{
    if (download->channel)
        download->channel->close(download->channel);
    download->channel = NULL;
}

static void received(void *context, struct slice text, bool oversized, int64_t request)
{
    (void)oversized, (void)request;
    if (slice_starts_with(text, "{"))
        download_stop(context);
}

static void ignore_line(void *context, struct slice line)
{
    (void)context, (void)line;
}

static void ended(void *context, const char *why)
{
    (void)why;
    download_stop(context);
}

static bool downloads(const struct backend_settings *settings)
{
    struct arena arena = {0};
    const char *command = user_text_expand(&arena, settings->arguments[0], NULL);
    bool found = strings_contain(strings_split(&arena, downloaders), basename(command));
    arena_free(&arena);
    return found;
}

void download_start(struct download *download, struct backend *backend)
{
    static const struct channel_events events = {
        .received = received, .stderr_line = ignore_line, .ended = ended};
    const struct backend_settings *settings = backend->settings;
    if (!settings->sandbox.enabled || !settings->needs_user || settings->problem ||
        !downloads(settings))
        return;
    struct channel_options options = {
        .environment = backend->all->environment,
        .deferred_queue = &backend->all->deferred_queue,
        .policy = backend->policy,
        .service = backend->service,
        .events = &events,
        .context = download,
    };
    struct error ignored; /* a user's own launch will meet the same failure, and report it */
    if (!(download->channel = child_open(&options, &ignored)))
        return;
    buffer_append_text(&download->channel->outbox, question);
    download->channel->send(download->channel, &(struct message_info){.request = 1});
    download->deadline = backend_deadline(backend, settings->start_seconds);
    backend_wake(backend, TICK_MS);
}

bool download_tick(struct download *download, struct backend *backend)
{
    if (backend_now(backend) >= download->deadline)
        download_stop(download);
    return download->channel != NULL;
}
