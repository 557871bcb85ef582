/*
 * Follows operations from the call that starts them to their end, by way of their Work objects.
 *
 * Gloo gives one operation one Work or several, and it has ended when all of them have. NCCL gives
 * one Work to all the operations that it launches together, and its watchdog polls a copy of that.
 * Where nothing watches a GPU's operation, it has ended when a thread has waited for the GPU.
 * These functions are called between state_begin and state_end, from any thread.
 */
#pragma once

#include "rank/tracker/call.h"

/* Operations that end together. Their requests all have its address as their handle. */
struct pending {
    struct map_entry entry;
    struct request *first;        /* NULL until it has an operation */
    const struct call_type *wait; /* what the time spent waiting for it counts as */
    const void *awaiter;          /* DDP's reducer, AWAITED_BY_GPU, or NULL */
    struct list_link link;        /* among those that have an awaiter */
    unsigned references;
    unsigned unfinished; /* its Works, and one more while its call may still make some */
    bool on_gpu;         /* a stream waits for it, and no thread */
    bool lacks_time;     /* it was queued on a stream, and no time has been counted for it */
    bool stream_awaits;  /* the program has had its own stream wait for it */
    bool has_ended;
    int source; /* the rank in its group that a receive from any rank has heard from, or -1 */
};

/* The awaiter of a GPU's operations whose end nothing will report. */
#define AWAITED_BY_GPU ((const void *)&kernels_are_timed)

/* With TORCH_NCCL_BLOCKING_WAIT=1 PyTorch has none, so nothing sees most operations end. */
extern _Atomic bool gpu_has_watchdog;

/*
 * When the GPU was last given an operation, in ticks; 0 if a thread has since waited for the GPU to
 * finish. Whether PyTorch's watchdog has seen the operation end is no guide, since it looks only
 * ten times a second: of two equal ranks, one could be counted as waiting and the other not.
 */
extern uint64_t last_gpu_operation;

/* The GPU has been given an operation, or told to wait for one. The next wait is for that. */
static inline void gpu_note_operation(void)
{
    WRITE_ONCE(last_gpu_operation, runtime_ticks());
}

/* Whether NCCL says for how long its kernels have run. */
extern bool kernels_are_timed;

/* Whether every wait for an operation on a stream is seen: the first for processors, then GPUs. */
extern bool waits_are_seen[2];

/* Held for the caller, who ends that with pending_issued. NULL if there is no room. */
struct pending *pending_create(const struct call_type *wait, const void *reducer, bool on_gpu);

/* Takes over the operation that `call` has started. */
struct request *pending_add(struct pending *pending, struct call *call);

/* Has the stream of that number wait for one of its requests. */
void pending_queue(struct pending *pending, struct request *request, uint32_t stream);

/*
 * Says that nothing will report its end, so that only a thread that waits for the GPU waits for it.
 */
void pending_unwatch(struct pending *pending);

/* Whether any such has not ended. It needs no lock. */
bool pending_are_unwatched(void);

/* A thread has waited for all streams, or for its own, which runs those that have no Work left. */
void pending_end_unwatched(bool on_all_streams);

/* The program aborts its groups. It has given up on what it has been waiting for. */
void pending_abort_all(void);

/* A new run begins, in which none is under way. */
void pending_forget_all(void);

/* It will get no more Works. With an `outcome` other than OUTCOME_DONE, it ends at once. */
void pending_issued(struct pending *pending, enum outcome outcome);

/* Adds to the time for which the program was blocked on it, if it is a collective. */
void pending_note_wait(const struct pending *pending, uint64_t ticks);

void pending_hold(struct pending *pending);
void pending_release(struct pending *pending);

/* Lists those that `awaiter` has under way, oldest first. Begin with NULL. */
struct pending *pending_next_of(const void *awaiter, struct pending *last);

/* Ends them all, as DDP's reducer has found them complete. */
void pending_end_all_of(const void *awaiter);

/* These take the address of a Work. */
void work_attach(const void *address, struct pending *pending);

/* NULL if the Work is not known, or has ended. */
struct pending *work_find(const void *address);

/* The program has made its stream wait for it, so all that it issues from now on comes after. */
void work_awaited_on_gpu(const void *address);

void work_finished(const void *address, enum outcome outcome);
void work_destroyed(const void *address);

/* Counts the time that its kernel ran as time waited, once. The thread has joined the tracker. */
void work_timed(const void *address, int64_t duration);
