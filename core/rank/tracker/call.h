/*
 * One call of the runtime, from its entry to its return.
 *
 *     call_enter
 *     state_begin, call_add for each operation, call_start, state_end
 *         the runtime does the work
 *     call_returned
 *     state_begin, call_stop or call_make_request, state_end
 *     call_leave
 *
 * A call that waits for requests adds no operation. It names them with call_keep_handles, and sets
 * `awaits` before call_start.
 */
#pragma once

#include "rank/tracker/exceptions.h"
#include "rank/tracker/polling.h"
#include "rank/tracker/requests.h"
#include "rank/tracker/state.h"

/* Each returns NULL if calls are nested too deeply or memory has run out. `site` may be NULL. */
struct call *call_enter(const struct call_type *type, struct site *site);

/* For a wait that the profile shows as part of the call that it waits for: it adds only time. */
struct call *call_enter_uncounted(const struct call_type *type, struct site *site);

/* The innermost call of this thread, or NULL. */
struct call *call_current(void);

/* The common part of all ways to enter. `call` is the thread's next free one. */
static ALWAYS_INLINE void call_fill(struct call *call, const struct call_type *type,
                                    struct site *site, struct total *total)
{
    int level = READ_ONCE(rankfs_trace_level);
    WRITE_ONCE(call->type, type);
    WRITE_ONCE(call->total, total);
    WRITE_ONCE(call->start.call, type->name);
    WRITE_ONCE(call->start.site, site);
    WRITE_ONCE(call->start.ticks, LIKELY(level) ? runtime_ticks() : ticks_at_last_look());
    WRITE_ONCE(call->level, (uint8_t)level);
    call->timed = level != 0;
    call->recorded = false;
    WRITE_ONCE(call->is_empty, false);
    atomic_store_explicit(&call->thread->innermost, call, memory_order_release);
}

/* Makes `recent` stand for this call from `address`. */
void call_find_site(struct thread *thread, struct recent_site *recent, const struct call_type *type,
                    const void *address, const void *frame);

/* call_enter for a wrapper that has chosen `call`, whose site is its return address. */
static ALWAYS_INLINE void call_enter_from(struct call *call, const struct call_type *type,
                                          const void *address, const void *frame)
{
    struct recent_site *recent = thread_recent_site(call->thread, address);
    if (UNLIKELY(recent->address != address || recent->type != type))
        call_find_site(call->thread, recent, type, address, frame);
    if (UNLIKELY(call->thread->may_have_exception))
        exceptions_note(call->thread);
    struct site *site = recent->site;
    struct total *total = recent->total;
    ADD(total->count, 1);
    call->frame = frame;
    call_fill(call, type, site, total);
}

/* Reads the clock for this call even at trace level 0. */
static ALWAYS_INLINE void call_time(struct call *call)
{
    if (call->timed)
        return;
    WRITE_ONCE(call->start.ticks, runtime_ticks());
    call->timed = true;
}

static ALWAYS_INLINE void call_returned(struct call *call)
{
    call->end = LIKELY(call->timed) ? runtime_ticks() : call->start.ticks;
}

/* For how many ticks the call was blocked, once it has returned. */
static ALWAYS_INLINE uint64_t call_blocked_ticks(const struct call *call)
{
    return call->blocked ? call->end - call->start.ticks : 0;
}

/* The length of the stretch that led up to the call, or 0, until call_end_stretch. */
static inline uint64_t call_stretch_ticks(const struct call *call)
{
    const struct thread *thread = call->thread;
    struct stretch_mark entry = {call->start.ticks, thread->waited};
    return thread->stretches.from && !call->outer ? ticks_worked(thread->stretches.start, entry)
                                                  : 0;
}

/*
 * Counts that stretch. call_leave does, when a send is out. A receive does it before it blocks, as
 * what it does afterwards delays its answer to the peer.
 */
static ALWAYS_INLINE void call_end_stretch(struct call *call)
{
    struct thread *thread = call->thread;
    if (LIKELY(call->level && !call->outer))
        stretch_end(&thread->stretches, call->total,
                    (struct stretch_mark){call->start.ticks, thread->waited});
}

static ALWAYS_INLINE void call_leave(struct call *call)
{
    struct thread *thread = call->thread;
    call_end_stretch(call);
    /* Before the sums, or the helper could count the call's time twice. */
    atomic_store_explicit(&thread->innermost, call->outer, memory_order_release);
    if (LIKELY(!call->is_empty))
        ADD(thread->calls_ended, 1);
    if (!call->level) {
        WRITE_ONCE(call->total->untimed, true);
        WRITE_ONCE(thread->stretches.from, NULL);
        return;
    }
    uint64_t spent = ticks_since(call->start.ticks, call->end);
    ADD(call->total->ticks, spent);
    if (LIKELY(!call->outer)) {
        ADD(thread->poll_loop.counted_until, spent);
        if (call->type->waits)
            ADD(thread->waited, spent);
        stretch_begin(&thread->stretches, call->total,
                      (struct stretch_mark){call->end, thread->waited});
    }
}

/* Makes room for `count` handles in call->handles, for the caller to fill in. NULL if it cannot. */
uint64_t *call_keep_handles(struct call *call, size_t count);

/* The rest are called between state_begin and state_end. */

/* The caller fills in the rest of the operation. `peer` is a world rank or a special value. */
struct operation *call_add(struct call *call, enum snapshot_kind kind, struct comm *comm, int peer);
struct operation *call_add_second(struct call *call, enum snapshot_kind kind, struct comm *comm,
                                  int peer);

/* Starts the call's operations. If its mode is CALL_BLOCKING, the thread now waits. */
void call_start(struct call *call);

/* Ends them. `arrival` is what a receive found; if that was OUTCOME_DONE, it is needed. */
void call_stop(struct call *call, enum outcome outcome, const struct message_arrival *arrival);

/* call_start and call_stop for a blocking call whose one operation the caller counts itself. */
static ALWAYS_INLINE void call_block(struct call *call)
{
    call->operation_count = 1;
    WRITE_ONCE(call->blocked, true);
}

static ALWAYS_INLINE void call_unblock(struct call *call)
{
    comm_release(call->operations[0].comm);
    call->operation_count = 0;
    WRITE_ONCE(call->blocked, false);
    ADD(state.progress, 1);
    thread_stop_polling(call->thread);
}

/* Hands them to a request instead, which it returns. NULL if there is no room. */
struct request *call_make_request(struct call *call, uint64_t handle, const void *variable);

/* Something has completed, so the rank is not stalled. A blocking call's end says so itself. */
void call_note_progress(struct call *call);
