/*
 * How a rank hands over the registers of a running thread, where perf events are forbidden.
 *
 * A signal cuts a system call short, unless it is raised while the thread is outside the kernel. A
 * timer on the thread's user time raises it only then, but can be set only from inside the process.
 * So the one who looks sends a request to rankfs's own thread there, which sets the timer. When
 * that fires, the thread copies its registers and the top of its stack to a slot, and goes on.
 *
 * Both ends are from one build, so nothing here is a stable format.
 */
#pragma once

#include <sys/types.h>
#include <sys/ucontext.h>

#include "base/common.h"

/*
 * Carries both the request and the timer's expiry. glibc keeps this signal for setuid and its like,
 * and so does not let a program handle it, block it or wait for it.
 */
#define TIMER_SAMPLE_SIGNAL 33

#define TIMER_SAMPLE_SLOTS 16
#define TIMER_SAMPLE_STACK_SIZE (60 << 10)

/* Is the signal's value. */
struct timer_request {
    pid_t tid; /* as the process numbers it */
    uint16_t serial;
    uint8_t slot;
    uint8_t with_kernel_time; /* see machine_defers_timers */
};

_Static_assert(sizeof(struct timer_request) == sizeof(void *), "it must fit a signal's value");

/*
 * A reader that finds its request in `answered`, before and after reading the rest, has a sample.
 */
struct timer_answer {
    _Atomic uint64_t answered;
    int64_t time; /* on the monotonic clock */
    mcontext_t registers;
    uint64_t stack_size;
    char stack[TIMER_SAMPLE_STACK_SIZE]; /* from the stack pointer up */
};

/* The preloaded library exports one of these under the name below. */
struct timer_service {
    _Atomic pid_t tid;                    /* of the thread that takes requests, or 0 */
    struct timer_answer *_Atomic answers; /* one for each slot, from the first request on */
};

#define TIMER_SERVICE_LIBRARY "/librankfs-preload.so"
#define TIMER_SERVICE_SYMBOL "rankfs_timer_service"
