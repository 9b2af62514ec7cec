/*
 * One line for each event, on stderr. Control characters and invalid UTF-8 are escaped, so text
 * from a peer may be passed as it is and cannot forge a line. Safe on any thread.
 */
#pragma once

#include <stdbool.h>

struct log {
    bool json;               /* one JSON object a line instead of text */
    struct log_queue *queue; /* NULL: whoever logs a line waits for stderr to take it */
    struct buffer *warnings; /* if set, gets each warning as a line too; for one thread only */
};

/* A server never waits for stderr: see log_queue.h. Call these two while no other thread logs. */
void log_start_thread(struct log *log);
void log_stop_thread(struct log *log);

/* Waits for the lines so far, unless stderr has stalled. */
void log_flush(const struct log *log);

void log_info(const struct log *log, const char *format, ...) __attribute__((format(printf, 2, 3)));
void log_warning(const struct log *log, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void log_error(const struct log *log, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
