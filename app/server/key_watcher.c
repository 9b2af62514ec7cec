#include "app/server/key_watcher.h"

#include "core/base/memory.h"

#define PERIOD_MS 1000

static void on_timer(uv_timer_t *timer);

static void refresh(struct job *job)
{
    keyring_refresh(CONTAINER_OF(job, struct key_watcher, job)->environment->keyring);
}

static void wait_again(struct job *job)
{
    uv_timer_start(&CONTAINER_OF(job, struct key_watcher, job)->timer, on_timer, PERIOD_MS, 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct key_watcher *watcher = CONTAINER_OF(timer, struct key_watcher, timer);
    watcher->job = (struct job){.work = refresh, .done = wait_again};
    if (!workers_submit(watcher->environment->workers, LANE_READ, &watcher->job))
        wait_again(&watcher->job);
}

void key_watcher_start(struct key_watcher *watcher, const struct mcp_environment *environment)
{
    watcher->environment = environment;
    uv_timer_init(environment->loop, &watcher->timer);
    uv_unref((uv_handle_t *)&watcher->timer);
    wait_again(&watcher->job);
}

void key_watcher_close(struct key_watcher *watcher)
{
    if (watcher->environment)
        uv_close((uv_handle_t *)&watcher->timer, NULL);
}
