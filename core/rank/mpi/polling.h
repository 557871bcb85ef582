/* Follows a thread's empty tests and probes, which count as waiting while they come fast enough. */
#pragma once

#include "rank/mpi/call.h"

/* How long POLLING_GAP is in ticks. The helper sets it. */
extern _Atomic uint64_t polling_gap_ticks;

/* The call found nothing. It starts the thread's streak, or carries it on. */
void polling_note(struct call *call, bool needs_any);

/* After polling_note and under state_lock, these add to what the streak waits for. */
void polling_add_request(struct thread *thread, struct request *request);
void polling_add_probe(struct call *call, struct comm *comm, int peer, int tag);

static inline void polling_stop(struct thread *thread)
{
    thread->streak.number = 0;
    thread->streak.glances = 0;
}

/* For the helper. */
bool polling_is_current(struct thread *thread, uint64_t now);
