/* Runs the writes of one commit. Private to the writer. */
#pragma once

#include "core/base/list.h"
#include "store/sql/database.h"

struct write {
    struct link link;
    store_operation *operation;
    void *context;
    struct waker waker; /* called once `result` is final; the write may then be gone */
    enum store_result result;
    bool repeatable;
    bool awaited;     /* a caller wants its result, and it was not just queued */
    int requeues;     /* if not */
    int64_t deadline; /* if awaited */
};

/* Takes the write lock. STORE_BUSY is not logged, since the writer will try again. */
enum store_result group_begin(struct database *database);

/* Runs the writes from `first` to the end of their list. False if the transaction is lost. */
bool group_run(struct database *database, struct link *first);

/* Each ends the transaction. */
enum store_result group_commit(struct database *database);
enum store_result group_abandon(struct database *database);
