/*
 * A thread that writes the log's lines to stderr, so that a reader who pauses holds up nobody else.
 * The queue is bounded. Lines that do not fit are dropped, and one line then says how many.
 */
#pragma once

#include "core/base/slice.h"

struct buffer;
struct log_queue;

/* Appends the line that stands for `count` dropped ones. */
typedef void log_gap_writer(struct buffer *out, bool json, size_t count);

struct log_queue *log_queue_start(log_gap_writer *write_gap, bool json);

/* `line` ends with a newline. Safe on any thread. */
void log_queue_add(struct log_queue *queue, struct slice line);

/* Waits until every line is written. False if stderr took nothing for two seconds. */
bool log_queue_flush(struct log_queue *queue);

/* Flushes first. No other thread may use the queue any more. */
void log_queue_stop(struct log_queue *queue);
