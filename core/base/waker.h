/* How work that ends on another thread says so, without knowing who waits for it. */
#pragma once

/* It is called once, on any thread, and must not block. */
struct waker {
    void (*wake)(void *context);
    void *context;
};
