/*
 * Gets the registers and the top of the stack of threads that run, without stopping them.
 *
 * ptrace cannot do that. /proc calls a thread running that is busy inside a system call, a stop
 * then cuts the call short, and no test beforehand closes the race. So the sample is taken where
 * the kernel has interrupted the thread anyway: by a perf event, which needs nothing of the
 * process; or, where those are forbidden, by a timer as protocol/timer_sample.h says. A
 * process with no trace has no timer, and one who attaches to it may fall back on stopper.h.
 */
#pragma once

#include "inspect/machine.h"
#include "protocol/timer_sample.h"

/*
 * A thread is asked in a slot that the caller numbers, and is cheaper to ask there again. Any
 * SAMPLER_BATCH slots in a row can be asked at once. Slot 0 can be asked along with any.
 */
#define SAMPLER_SLOTS 128
#define SAMPLER_BATCH (TIMER_SAMPLE_SLOTS - 1)

struct sampler_slot {
    struct process_thread thread;
    bool asked;
    bool by_stop;
    bool timed_kernel;             /* it has been found busy in the kernel */
    int64_t asked_at, answered_at; /* on the monotonic clock */
    int64_t running; /* the thread's processor time once it was slow to answer, or 0 */

    int event;                         /* a perf event on the thread, or -1; it is kept for reuse */
    bool is_armed;                     /* the event has yet to fire */
    bool is_forbidden;                 /* the kernel has refused an event */
    bool is_user_only;                 /* the event cannot fire in the kernel */
    struct perf_event_mmap_page *ring; /* the event's */
    struct timer_request request;      /* its `tid` is 0 unless a timer is set */
};

struct sampler {
    struct process *process;
    struct sampler_slot slots[SAMPLER_SLOTS];
    uint64_t service; /* the address of the process's struct timer_service, once it is known */
    uint16_t serial;
    bool prefers_timer;
};

void sampler_open(struct sampler *sampler, struct process *process);
void sampler_close(struct sampler *sampler);

/* Says that it will be open for long, and so must leave room for other profilers. */
void sampler_stay(struct sampler *sampler);

/* Asks for one sample. Returns NULL, or why there can be none. */
const char *sampler_ask(struct sampler *sampler, size_t number,
                        const struct process_thread *thread);

/* Asks a thread that sleeps for a sample of its first microseconds awake. Only perf can do that. */
bool sampler_ask_on_waking(struct sampler *sampler, size_t number,
                           const struct process_thread *thread);

/* Sleeps until a sample may have come, which is a millisecond at most. */
void sampler_wait(struct sampler *sampler);

/* If the sample has come, gives its registers, and makes its stack the process's copy. */
bool sampler_take(struct sampler *sampler, size_t number, struct registers *registers);

/* Why a sample has not come. */
const char *sampler_explain_silence(const struct sampler *sampler, size_t number);

void sampler_cancel(struct sampler *sampler, size_t number);
