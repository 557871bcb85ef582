/* How the library behaves in someone else's process. */
#pragma once

#include <errno.h>
#include <pthread.h>

#include "base/common.h"

struct guest {
    int error;
    int cancel_state;
};

struct guest guest_enter(void);
void guest_leave(const struct guest *guest);

/* Until the end of the block, the thread cannot be cancelled. After it, errno is as it was. */
#define AS_GUEST __attribute__((cleanup(guest_leave), unused)) struct guest guest = guest_enter()

/* Writes one line to standard error. A closed pipe or a file size limit there raises no signal. */
void guest_warn(const char *format, ...) PRINTF_LIKE(1);

/* The stack that the library's own code needs. */
#define GUEST_STACK_SIZE (512 << 10)

/*
 * Starts a thread that takes no signals, so that all of them still go to the program. Its stack has
 * `stack_size` bytes beside the program's thread-local data, which libc puts there too.
 */
int guest_start_thread(pthread_t *thread, const char *name, size_t stack_size, void *(*run)(void *),
                       void *argument);

/*
 * Readies the process for the helper, which itself starts one more thread. Returns -ENOMEM if too
 * little address space is left for a trace.
 */
int guest_prepare_threads(void);

/*
 * After pthread_exit in main, a process ends with its last thread. The helper must neither keep it
 * alive nor be that thread: it has other descriptors, so the program's exit handlers and buffered
 * output would go astray there. So if the calling thread ends while a trace is open, one is started
 * that will exit in its stead.
 */
void guest_watch_for_last_thread(void);

void guest_forget_after_fork(void);

/*
 * Gives the calling thread, and those that it starts, descriptors of their own. The program can
 * then neither close them nor have its own files written through a reused number, and a fork does
 * not flush them. Before Linux 5.9 they stay shared.
 */
void guest_separate_descriptors(void);
