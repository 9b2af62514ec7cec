/*
 * How `postern status` and `postern reload` reach the running server: they send their name as one
 * line on a Unix socket, and get one JSON object back.
 *
 * The socket has a random name in the abstract namespace, so the data directory may have a long
 * path, be on any file system, and be copied by any tool. The file `control` there holds the name,
 * and is locked while the server lives, so a name that a crash left behind is never used. An
 * abstract socket has no mode: the server answers only its own account and root.
 */
#pragma once

#include "app/server/reload.h"
#include "core/base/list.h"

struct control {
    /* The owner sets these and zeroes the rest. */
    struct reload *reload;
    json_t *(*describe)(struct control *control, struct arena *arena); /* the answer to "status" */

    struct arena arena;
    const char *path; /* of the file; NULL unless it is listening */
    int file;
    uv_pipe_t listener;
    struct list peers;
};

/* A failure is only logged, since the server can do without. */
void control_start(struct control *control, const char *directory);

/* Answers those who wait for the reload that has just concluded. */
void control_report_reload(struct control *control);

/* The memory goes when the loop next runs. */
void control_stop(struct control *control);

enum control_result {
    CONTROL_FAILED,
    CONTROL_NO_SERVER,
    CONTROL_ANSWERED,
};

/* For a command. It blocks. Anything but CONTROL_ANSWERED sets `error`. */
enum control_result control_ask(const char *directory, const char *request, struct arena *arena,
                                json_t **answer, struct error *error);
