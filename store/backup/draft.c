#include "store/backup/draft.h"

#include "core/base/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX ".draft-"
#define SQLITE_MAGIC "SQLite format 3"

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/*
 * A draft in use has a lock on a byte that SQLite never locks or writes. Over NFS, flock() would
 * cover the whole file and shut SQLite out.
 */
static bool lock(int descriptor, int command)
{
    struct flock byte = {.l_type = F_WRLCK, .l_start = INT64_C(1) << 62, .l_len = 1};
    return fcntl(descriptor, command, &byte) == 0;
}

/* The name alone could be that of a user's file. SQLite writes a database's first page last. */
static bool looks_like_draft(int descriptor)
{
    static const char unwritten[sizeof SQLITE_MAGIC];
    char start[sizeof SQLITE_MAGIC] = {0};
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_uid == geteuid() && read(descriptor, start, sizeof start) >= 0 &&
           (memcmp(start, SQLITE_MAGIC, sizeof start) == 0 ||
            memcmp(start, unwritten, sizeof start) == 0);
}

static void remove_with_journal(struct arena *arena, const char *path)
{
    unlink(arena_format(arena, "%s-journal", path));
    unlink(path);
}

static void remove_abandoned(struct arena *arena, const char *directory)
{
    DIR *entries = opendir(directory);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (fnmatch(PREFIX "??????", entry->d_name, 0) != 0)
            continue;
        const char *path = arena_format(arena, "%s/%s", directory, entry->d_name);
        int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        if (descriptor < 0)
            continue;
        if (looks_like_draft(descriptor) && lock(descriptor, F_OFD_SETLK))
            remove_with_journal(arena, path);
        close(descriptor);
    }
    closedir(entries);
}

/* A signal that is ignored, as SIGHUP is under nohup, or that has a handler, is left alone. */
static void hold_signals(struct draft *draft)
{
    sigemptyset(&draft->held);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        struct sigaction action;
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            sigaddset(&draft->held, ending_signals[i]);
    }
    pthread_sigmask(SIG_BLOCK, &draft->held, &draft->usual);
}

bool draft_create(struct draft *draft, struct arena *arena, const char *directory)
{
    remove_abandoned(arena, directory);
    hold_signals(draft);
    for (;;) {
        /* SQLite may take a name that starts with "file:" for a URI. */
        char *path =
            arena_format(arena, "%s%s/" PREFIX "XXXXXX", *directory == '/' ? "" : "./", directory);
        draft->path = path;
        draft->descriptor = mkostemp(path, O_CLOEXEC);
        if (draft->descriptor < 0)
            return false;
        /* Until it was locked, another backup may have taken it for abandoned. */
        if (!lock(draft->descriptor, F_OFD_SETLKW) || access(path, F_OK) == 0)
            return true;
        close(draft->descriptor);
    }
}

bool draft_is_interrupted(const struct draft *draft)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        if (sigismember(&pending, ending_signals[i]) &&
            sigismember(&draft->held, ending_signals[i]))
            return true;
    }
    return false;
}

void draft_remove(struct draft *draft, struct arena *arena)
{
    if (draft->descriptor >= 0) {
        close(draft->descriptor);
        remove_with_journal(arena, draft->path);
    }
    pthread_sigmask(SIG_SETMASK, &draft->usual, NULL);
}
