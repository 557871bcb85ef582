/* Finds the function that the program would have reached if this library did not define it. */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

static inline void *next_find(void *_Atomic *known, const char *name)
{
    void *function = atomic_load_explicit(known, memory_order_relaxed);
    if (!function) {
        int saved_errno = errno;
        function = dlsym(RTLD_NEXT, name);
        atomic_store_explicit(known, function, memory_order_relaxed);
        errno = saved_errno;
    }
    return function;
}

/*
 * Defines next_NAME(), which gives that function. Its first call is not safe in a signal handler,
 * so a constructor makes it, unless another library's constructor has already.
 */
#define DEFINE_NEXT(name)                      \
    static __typeof__(name) *next_##name(void) \
    {                                          \
        static void *_Atomic known;            \
        return next_find(&known, #name);       \
    }
