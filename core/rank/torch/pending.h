/*
 * Follows operations from the call that starts them to their end, by way of their Work objects.
 *
 * Gloo gives one operation one Work or several, and it has ended when all of them have. NCCL gives
 * one Work to all the operations that it launches together, and its watchdog polls a copy of that.
 * These functions are called between state_begin and state_end, from any thread.
 */
#pragma once

#include "rank/tracker/call.h"

/* Operations that end together. Their requests all have its address as their handle. */
struct pending {
    struct map_entry entry;
    struct request *first;        /* NULL until it has an operation */
    const struct call_type *wait; /* what the time spent waiting for it counts as */
    const void *reducer;          /* DDP's, if that will wait for it */
    struct list_link link;        /* among those that a reducer will wait for */
    unsigned references;
    unsigned unfinished; /* its Works, and one more while its call may still make some */
    bool on_gpu;         /* a stream waits for it, and no thread */
    bool is_timed;       /* NCCL has said for how long its kernel ran */
    bool has_ended;
    int source; /* the rank in its group that a receive from any rank has heard from, or -1 */
};

/* Held for the caller, who ends that with pending_issued. NULL if there is no room. */
struct pending *pending_create(const struct call_type *wait, const void *reducer, bool on_gpu);

/* Takes over the operation that `call` has started. */
struct request *pending_add(struct pending *pending, struct call *call);

/* It will get no more Works. With an `outcome` other than OUTCOME_DONE, it ends at once. */
void pending_issued(struct pending *pending, enum outcome outcome);

/* Adds to the time for which the program was blocked on it, if it is a collective. */
void pending_note_wait(const struct pending *pending, uint64_t ticks);

void pending_hold(struct pending *pending);
void pending_release(struct pending *pending);

/* Lists those that `reducer` has under way, oldest first. Begin with NULL. */
struct pending *pending_next_of(const void *reducer, struct pending *last);

/* These take the address of a Work. */
void work_attach(const void *address, struct pending *pending);

/* NULL if the Work is not known, or has ended. */
struct pending *work_find(const void *address);

/* The program has made its stream wait for it, so all that it issues from now on comes after. */
void work_awaited_on_gpu(const void *address);

void work_finished(const void *address, enum outcome outcome);
void work_destroyed(const void *address);

/* Counts the time that its kernel ran as time waited. The thread has joined the tracker. */
void work_timed(const void *address, int64_t duration);
