/*
 * Heap memory. Every size that a peer controls is bounded before it gets here, so running out
 * is not something a request can recover from: these functions abort rather than return NULL.
 */
#pragma once

#include <stddef.h>

/* Defined under AddressSanitizer, which gcc and clang announce differently. */
#if defined(__SANITIZE_ADDRESS__)
#define MEMORY_IS_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define MEMORY_IS_SANITIZED
#endif
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The structure that holds `pointer` as its `member`. */
#define CONTAINER_OF(pointer, type, member) ((type *)(((char *)(pointer)) - offsetof(type, member)))

/* Zeroed. Release with free(). */
void *memory_new(size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));

/* A copy to release with free(); NULL for NULL. */
char *memory_string(const char *text);

/* For the results of a library's own allocating functions. */
void *memory_check(void *block) __attribute__((returns_nonnull));
