/*
 * Follows a thread's empty tests and probes. They count as waiting while they come within
 * POLLING_GAP of each other, or while the thread only sleeps between them.
 *
 * A program may poll millions of times a second. So most polls of a tight loop are quick polls,
 * which are counted but not timed or followed.
 */
#pragma once

#include "rank/tracker/requests.h"
#include "rank/tracker/thread.h"

#define POLLING_GAP (100 * MILLISECOND)

/* The call has returned with nothing. It starts the thread's loop of polls, or carries it on. */
void polling_note(struct call *call, bool needs_any);

/* The call has returned with something. The time since the last empty poll was a wait too. */
void polling_note_success(struct call *call);

/* After polling_note and under state_lock, these add to what the loop of polls waits for. */
void polling_add_request(struct thread *thread, struct request *request);
void polling_add_probe(struct call *call, const struct operation *probe);

/* If a poll that returns to `address` may go unfollowed, the total to count it in. Else NULL. */
static inline struct total *polling_take_quick(struct thread *thread, const void *address)
{
    struct recent_site *recent = thread_recent_site(thread, address);
    if (UNLIKELY(!thread->poll_loop.quick_polls || thread->poll_loop.look != ticks_at_last_look() ||
                 recent->address != address))
        return NULL;
    thread->poll_loop.quick_polls--;
    return recent->total;
}

/* For the helper. */
void polling_set_scale(const struct tick_scale *scale);
bool polling_is_current(struct thread *thread, uint64_t now);

/* Whether a thread that polls has lately had no time between its polls for work of its own. */
bool polling_spins(const struct thread *thread, uint64_t now);
