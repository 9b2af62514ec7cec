#include "app/server/descriptors.h"

#include "core/base/file.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* A parent may have left the descriptor non-blocking. */
static bool should_retry(int descriptor)
{
    if (errno == EAGAIN)
        poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1);
    return errno == EAGAIN || errno == EINTR;
}

static void copy(int from, int to)
{
    char block[65536];
    for (ssize_t length; (length = read(from, block, sizeof block)) != 0;)
        if (length < 0 ? !should_retry(from)
                       : !file_write_all(to, (struct slice){block, (size_t)length}))
            return;
}

/* The socket is never closed, since the thread that reads may be blocked until the process ends. */
static void *copy_input(void *socket)
{
    copy(STDIN_FILENO, (int)(intptr_t)socket);
    shutdown((int)(intptr_t)socket, SHUT_WR);
    return NULL;
}

static void *copy_output(void *socket)
{
    copy((int)(intptr_t)socket, STDOUT_FILENO);
    shutdown((int)(intptr_t)socket, SHUT_RDWR);
    return NULL;
}

int descriptors_bridge_stdio(pthread_t *writer, struct error *error)
{
    int ends[2];
    pthread_t reader;
    int failure = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
    void *far_end = failure ? NULL : (void *)(intptr_t)ends[1];
    if (failure || (failure = pthread_create(&reader, NULL, copy_input, far_end)) ||
        (failure = pthread_create(writer, NULL, copy_output, far_end))) {
        error_set(error, "cannot serve standard input and output: %s", strerror(failure));
        return -1;
    }
    pthread_detach(reader);
    return ends[0];
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool is_abandoned(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return false;
    int probe = new_socket();
    if (probe < 0)
        return false;
    bool refused = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                   errno == ECONNREFUSED;
    close(probe);
    return refused;
}

int descriptors_listen(const char *path, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address.sun_path) {
        error_set(error, "a socket's path must have 1 to %zu bytes", sizeof address.sun_path - 1);
        return -1;
    }
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (is_abandoned(&address))
        unlink(path);

    /* Linux gives the file the socket's own mode, so it is never open to others, even briefly. */
    int listener = new_socket();
    if (listener >= 0 && fchmod(listener, 0600) == 0 &&
        bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        return listener;
    error_set(error, "cannot listen on %s: %s", path, strerror(errno));
    if (listener >= 0)
        close(listener);
    return -1;
}
