#include "app/server/runtime.h"

#include "app/server/keys.h"
#include "app/server/storage.h"
#include "mcp/rows/reading.h"

#include <assert.h>
#include <curl/curl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

#define LARGE_BLOCK_BYTES (1024 * 1024)
#define KEY_REFRESH_MS 1000

static void release(struct runtime *runtime)
{
    store_close(runtime->environment.store);
    if (runtime->environment.keyring)
        keyring_close(runtime->environment.keyring);
    sealer_close(runtime->sealer);
    budget_free(runtime->environment.budget);
    free(runtime);
}

static bool start_libraries(struct runtime *runtime, struct error *error)
{
    int status = uv_loop_init(&runtime->loop);
    if (status != 0)
        return error_set(error, "cannot start the event loop: %s", uv_strerror(status));
    /*
     * Left to itself, glibc raises this threshold after the first password hash or large message,
     * and from then on keeps such blocks instead of returning them.
     */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES);
    mallopt(M_ARENA_MAX, 2);
    /* A peer that leaves must fail one write, not the process. */
    signal(SIGPIPE, SIG_IGN);
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
           error_set(error, "cannot start libcurl");
}

/* keyring_sign_at_once() reads no remote database, and so learns of a rotation from here. */
static bool refresh_keys(struct periodic_job *job)
{
    keyring_refresh(job->environment->keyring);
    return false;
}

struct runtime *runtime_open(const char *data_directory, const char *database,
                             const struct clock *clock, const struct log *log, struct error *error)
{
    struct runtime *runtime = memory_new(sizeof *runtime);
    struct mcp_environment *environment = &runtime->environment;
    *environment = (struct mcp_environment){.loop = &runtime->loop, .clock = clock, .log = log};
    environment->data_directory = data_directory;
    if (!(environment->store = storage_open(data_directory, database, false, clock, log, error)) ||
        !(environment->sealer = runtime->sealer =
              keys_open_sealer(environment->store, data_directory, log, error)) ||
        !(environment->keyring = keys_open_keyring(environment->store, runtime->sealer,
                                                   data_directory, clock, log, error)) ||
        !start_libraries(runtime, error)) {
        release(runtime);
        return NULL;
    }
    keys_report_missing(environment->store, environment->keyring, log);
    environment->workers = workers_start(&runtime->loop);
    environment->budget = budget_new();
    environment->row_cache = row_cache_new(environment);
    runtime->backends = backends_new(environment);
    runtime->key_refresh =
        (struct periodic_job){environment, NULL, LANE_READ, KEY_REFRESH_MS, .run = refresh_keys};
    if (store_is_remote(environment->store))
        periodic_job_start(&runtime->key_refresh, KEY_REFRESH_MS);
    return runtime;
}

void runtime_stop(struct runtime *runtime)
{
    runtime->stopped = true;
    backends_close(runtime->backends);
    row_cache_stop(runtime->environment.row_cache);
    workers_stop(runtime->environment.workers);
}

void runtime_close(struct runtime *runtime)
{
    assert(runtime->stopped);
    if (store_is_remote(runtime->environment.store))
        periodic_job_close(&runtime->key_refresh);
    row_cache_free(runtime->environment.row_cache);
    workers_free(runtime->environment.workers);
    uv_run(&runtime->loop, UV_RUN_DEFAULT);
    uv_loop_close(&runtime->loop);
    curl_global_cleanup();
    release(runtime);
}
