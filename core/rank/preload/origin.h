/* What the preloaded library tells an interposer's wrapper about each call. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The wrapper of MPI_Send is rankfs_MPI_Send, and takes the same arguments. */
#define WRAPPER_PREFIX "rankfs_"
#define EXPORTED __attribute__((visibility("default")))

/* Where one entry point leads. Its first call fills in the rest. */
struct binding {
    void *target; /* used atomically; clang cannot give an _Atomic pointer a function statically */
    const char *name;
    bool profiling;     /* the name begins with PMPI */
    void *_Atomic next; /* the function that the program would have reached without rankfs */
};

/* The thread's latest call. A wrapper reads it before it calls anything. */
struct call_origin {
    struct binding *binding;
    const void *site;         /* where the call returns to */
    const void *fortran_site; /* where the Fortran binding that makes it returns to, or NULL */
};

EXPORTED extern __thread struct call_origin rankfs_origin
    __attribute__((tls_model("initial-exec")));

/* Whether `site` is in the MPI library itself. */
EXPORTED bool rankfs_is_in_mpi(const void *site);

static inline void *origin_next(void)
{
    return atomic_load_explicit(&rankfs_origin.binding->next, memory_order_relaxed);
}
