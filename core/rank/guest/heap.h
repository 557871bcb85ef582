/*
 * Memory for the library's own threads.
 *
 * glibc gives a thread that calls malloc an arena of its own, which takes 64 MiB of the job's
 * address space and can make a job under `ulimit -v` fail. No setting prevents that for one thread
 * alone, and glibc's qsort calls malloc too. So the code that runs in a rank is linked with
 * allocation.c, which sends its calls of malloc, calloc, realloc, free and qsort here. On the
 * program's threads they go on to libc. The library's threads must not call what allocates inside
 * libc, such as strdup or opendir.
 */
#pragma once

#include "base/common.h"

#pragma GCC visibility push(default)

/* Each takes what either heap has given out. */
void *rankfs_runtime_calloc(size_t count, size_t size);
void *rankfs_runtime_realloc(void *memory, size_t size);
void rankfs_runtime_free(void *memory);

#pragma GCC visibility pop

/* From now on, what the calling thread allocates comes from the library's heap. */
void heap_adopt_thread(void);

/* Allocates from the library's heap on any thread. */
void *heap_allocate(size_t size);

void heap_forget_after_fork(void);
