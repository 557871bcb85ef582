/* Takes one thread's frames, as addresses, while disturbing it as little as can be. */
#pragma once

#include "inspect/python.h"
#include "inspect/threads.h"

/* The process that is being sampled. */
struct sampler {
    struct process process;
    struct python python;
    struct buffer threads; /* of struct thread */
};

struct sample {
    struct thread thread;
    enum stack_state state;
    uint32_t flags; /* enum stack_flag */
    struct buffer doing;
    const char *cut;             /* as in struct stack, or NULL */
    struct buffer native_frames; /* of struct native_frame */
    struct buffer python_frames; /* of struct python_frame */
};

/*
 * Fills a sample that is zeroed but for its thread. A thread that waits in a signal handler may be
 * given the `registers` of the signal. Returns false if the thread has ended.
 */
bool sample_take(struct sample *sample, struct sampler *sampler, const mcontext_t *registers);

void sample_free(struct sample *sample);
