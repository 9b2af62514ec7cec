#include "core/base/log.h"

#include "core/base/log_queue.h"
#include "core/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MESSAGE_BYTES 4096

static void write_line(struct buffer *out, bool json, const char *level, const char *message)
{
    char stamp[32] = "";
    struct tm calendar = {0};
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &calendar));
    if (json) {
        json_t *entry = json_pack("{ss ss ss}", "time", stamp, "level", level, "message", message);
        char *text = json_dumps(entry, JSON_COMPACT);
        buffer_append_text(out, text);
        free(text);
        json_decref(entry);
    } else {
        char lead[64] = "";
        snprintf(lead, sizeof lead, "%s %s: ", stamp, level);
        buffer_append_text(out, lead);
        buffer_append_text(out, message);
    }
    buffer_append_byte(out, '\n');
}

static void write_gap(struct buffer *out, bool json, size_t count)
{
    char message[128] = "";
    snprintf(message, sizeof message, "stderr was not read in time; %zu log lines were dropped",
             count);
    write_line(out, json, "warning", message);
}

void log_start_thread(struct log *log)
{
    log->queue = log_queue_start(write_gap, log->json);
}

void log_flush(const struct log *log)
{
    if (log->queue)
        log_queue_flush(log->queue);
}

void log_stop_thread(struct log *log)
{
    if (log->queue)
        log_queue_stop(log->queue);
    log->queue = NULL;
}

__attribute__((format(printf, 3, 0))) static void
print_line(const struct log *log, const char *level, const char *format, va_list arguments)
{
    char raw[MESSAGE_BYTES] = "";
    vsnprintf(raw, sizeof raw, format, arguments);
    struct buffer message = {0};
    struct buffer line = {0};
    text_append_visible(&message, slice_of(raw));
    write_line(&line, log->json, level, buffer_text(&message));
    if (log->warnings && text_equal(level, "warning")) {
        buffer_append(log->warnings, buffer_slice(&message));
        buffer_append_byte(log->warnings, '\n');
    }
    if (log->queue)
        log_queue_add(log->queue, buffer_slice(&line));
    else
        fputs(buffer_text(&line), stderr);
    buffer_free(&line);
    buffer_free(&message);
}

void log_info(const struct log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(log, "info", format, arguments);
    va_end(arguments);
}

void log_warning(const struct log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(log, "warning", format, arguments);
    va_end(arguments);
}

void log_error(const struct log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(log, "error", format, arguments);
    va_end(arguments);
}
