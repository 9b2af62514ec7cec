/* The one thread that writes. Private to store/. Operations use sql.h instead. */
#pragma once

#include "store/sql/database.h"

struct writer;

/* Takes over `database`. */
struct writer *writer_start(struct database *database);

/* Commits what is queued, then closes the database. */
void writer_stop(struct writer *writer);

/* store_is_locked_out() of store.h. */
bool writer_is_locked_out(const struct writer *writer, int64_t since_ms);

/* The store_write functions of sql.h. */
enum store_result writer_run(struct writer *writer, store_operation *operation, void *context);
enum store_result writer_run_bulk(struct writer *writer, store_operation *operation, void *context);
struct write *writer_begin(struct writer *writer, store_operation *operation, void *context,
                           struct arena *arena, struct waker waker);
void writer_queue(struct writer *writer, store_operation *operation, void *context,
                  struct arena *arena);
