/*
 * Looks into a process: what each of its threads is doing, and its frames, as addresses.
 *
 * No thread is stopped or woken, and no system call is interrupted. A thread that sleeps is read
 * through /proc, and one that runs is sampled as sampler.h says. The process needs no trace, and no
 * file is written. Binaries are opened once, so later looks are cheap.
 *
 * A damaged binary can crash the caller and a hung filesystem can hold it, so call this in a child
 * that may be killed. Under Yama, the process must have named an ancestor with PR_SET_PTRACER.
 */
#pragma once

#include "inspect/python.h"
#include "inspect/sampler.h"

/* One thread at one look. */
struct thread_view {
    struct process_thread thread;
    enum stack_state state;
    uint32_t flags; /* enum stack_flag */
    struct buffer doing;
    int64_t system_call;         /* of a thread that sleeps, as in struct proc_call */
    bool collects_garbage;       /* set only by inspection_ask and inspection_collect */
    const char *cut;             /* as in struct stack, or NULL */
    struct buffer native_frames; /* of struct native_frame */
    struct buffer python_frames; /* of struct python_frame */
};

void thread_view_free(struct thread_view *view);

/* Zeroed, it stands before the innermost frame. After each step, one of the first two is set. */
struct view_cursor {
    const struct native_frame *native;
    const struct python_frame *python;
    size_t natives_passed, pythons_passed;
};

/* Steps outwards through the native and the Python frames together. */
bool thread_view_next_frame(const struct thread_view *view, struct view_cursor *cursor);

/* A thread that waits in the handler of its crash, and is to be shown as it was at the signal. */
struct crashed_thread {
    pid_t own_tid;
    const mcontext_t *registers; /* optional: without them, it is taken as it stands */
};

struct inspection {
    struct process process;
    struct python python;
    struct sampler sampler;

    /* Optional: it is given each view that has native frames, while the stack's copy lasts. */
    void (*observe)(void *observer, const struct process *process, const struct thread_view *view);
    void *observer;

    /* What the last look found. Its frames' modules last until the close. */
    struct buffer views; /* of struct thread_view, the main thread first */
    const char *missing; /* why there are no threads, or not all of them; or NULL */
};

/*
 * `binaries` may be NULL, and `pid` 0 for a process that is gone. The first look tells of trouble.
 */
void inspection_open(struct inspection *inspection, pid_t pid, const struct binaries *binaries);
void inspection_close(struct inspection *inspection);

/*
 * `crashed` may be NULL. It waits 2 s for a thread that gets no processor, and 10 s for all.
 * Returns -ESRCH if the process has ended, and another negative errno if it cannot be read.
 */
int inspection_look(struct inspection *inspection, const struct crashed_thread *crashed);

/* The rest is for one who looks at single threads again and again, and has views of their own. */

/* Reads the threads and mappings anew, sets `missing`, and fails as inspection_look does. */
int inspection_update(struct inspection *inspection);

/* Returns -EBUSY unless the thread is off the processor, at one place, from before until after. */
int inspection_view_sleeper(struct inspection *inspection, struct thread_view *view);

/*
 * Asks a thread that runs for a sample, and does not wait for it. Returns NULL, or why there can be
 * none; the view then has Python's frames alone.
 */
const char *inspection_ask(struct inspection *inspection, struct thread_view *view, size_t slot);

/* The same for one that sleeps, as sampler_ask_on_waking says. Returns whether it is asked. */
bool inspection_ask_on_waking(struct inspection *inspection, struct thread_view *view, size_t slot);

/* If the sample has come, finishes the view with it. */
bool inspection_collect(struct inspection *inspection, struct thread_view *view, size_t slot);
