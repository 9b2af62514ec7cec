#include "app/cli/commands.h"
#include "app/cli/init.h"
#include "core/base/memory.h"
#include "mcp/backend/channel/keeper.h"

#include <jansson.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

/* Tokens and client secrets pass through jansson on their way into a reply. */
static void wipe_and_free(void *block)
{
    if (block)
        explicit_bzero(block, malloc_usable_size(block));
    free(block);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], KEEPER_COMMAND) == 0)
        return keeper_main(argc, argv);
#ifndef MEMORY_IS_SANITIZED /* whose leak checker has to trace the process */
    /* No core dump, and no reading our memory or environment through /proc by a child. */
    prctl(PR_SET_DUMPABLE, 0);
#endif
    init_fork_if_first();
    signal(SIGXFSZ, SIG_IGN); /* a full quota must fail one write, not the process */
    json_set_alloc_funcs(malloc, wipe_and_free);
    return (int)commands_run((struct strings){(const char *const *)argv + 1, (size_t)argc - 1});
}
