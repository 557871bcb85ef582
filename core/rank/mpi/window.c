/*
 * The hooks of one-sided access, and of locking and flushing windows.
 *
 * A thread that does nothing but reread the same few words is spinning until another rank changes
 * them. Its reads, and the flushes and locks around them, then count as empty polls.
 */
#include "rank/mpi/hooks.h"

#define SPIN_REPEATS 16 /* rereads before it counts as spinning */
#define SPIN_BYTES 16   /* the most that such a read takes */

static void forget_reads(struct rereading *rereading)
{
    rereading->place_count = rereading->repeats = 0;
}

static struct rereading *rereading_of(const struct call *call)
{
    struct rereading *rereading = &thread_scratch(call)->rereading;
    if (rereading->calls_ended != call->thread->calls_ended)
        forget_reads(rereading);
    return rereading;
}

/* Notes a read of `place`, and returns whether it is part of a spin. */
static bool note_read(struct call *call, const struct operation *read, uint64_t place)
{
    struct rereading *rereading = rereading_of(call);
    if (call->type->mode != CALL_BLOCKING || read->peer < 0 || read->bytes > SPIN_BYTES) {
        forget_reads(rereading);
        return false;
    }
    place = hash_mix(hash_mix((uintptr_t)read->comm, (uint64_t)read->peer), place);
    bool known = false;
    for (unsigned i = 0; i < MIN(rereading->place_count, SPIN_PLACES); i++)
        known |= rereading->places[i] == place;
    if (!known)
        rereading->places[rereading->place_count++ % SPIN_PLACES] = place;
    rereading->repeats = known ? MIN(rereading->repeats + 1, SPIN_REPEATS) : 0;
    rereading->window = read->comm;
    rereading->peer = read->peer;
    return rereading->repeats == SPIN_REPEATS;
}

/* Whether a lock or a flush is for the reads of a spin. */
static bool serves_spin(const struct call *call, const struct operation *operation)
{
    const struct rereading *rereading = rereading_of(call);
    return rereading->repeats == SPIN_REPEATS && operation->comm == rereading->window &&
           (operation->peer == rereading->peer || operation->peer < 0);
}

static struct operation describe(MPI_Win handle, int target, int64_t bytes, const char *text)
{
    struct comm *window = window_lookup(handle);
    return (struct operation){
        .comm = window,
        .peer = target == ALL_TARGETS ? SNAPSHOT_NONE : comm_peer(window, target),
        .tag = SNAPSHOT_NONE,
        .bytes = bytes,
        .text = text,
    };
}

/* A call of a spin is not added to the tracker, so that it changes nothing. */
static void begin(struct call *call, struct operation operation, bool spins)
{
    operation.total = call->total;
    if (spins) {
        call->operations[0] = operation;
        WRITE_ONCE(call->is_empty, true);
    } else {
        state_begin();
        *call_add(call, operation.kind, operation.comm, operation.peer) = operation;
        call_start(call);
        state_end();
    }
    if (call->type->mode != CALL_POLLING || call_is_detailed(call))
        event_begin_operation(call, &call->operations[0]);
}

static void begin_access(struct call *call, struct operation access, bool writes, bool reads,
                         bool spins)
{
    state_lock();
    if (access.peer != SNAPSHOT_NONE) {
        struct snapshot_traffic *traffic = traffic_with(access.peer);
        ADD(traffic->puts, writes);
        ADD(traffic->put_bytes, writes ? (uint64_t)access.bytes : 0);
        ADD(traffic->gets, reads);
        ADD(traffic->get_bytes, reads ? (uint64_t)access.bytes : 0);
    }
    if (spins)
        total_add_bytes(call->total, access.bytes);
    state_unlock();
    begin(call, access, spins);
}

void window_put(struct call *call, MPI_Win window, int target, int64_t bytes)
{
    begin_access(call, describe(window, target, bytes, "one-sided access"), true, false, false);
}

void window_get(struct call *call, MPI_Win window, int target, MPI_Aint place, int64_t bytes,
                MPI_Op op)
{
    struct operation access = describe(window, target, bytes, "one-sided access");
    bool writes = op != MPI_NO_OP;
    if (writes)
        forget_reads(rereading_of(call));
    begin_access(call, access, writes, true, !writes && note_read(call, &access, (uint64_t)place));
}

/* A loop that succeeds expects another value each time. One that waits for a lock does not. */
void window_swap(struct call *call, MPI_Win window, int target, MPI_Aint place, int64_t bytes,
                 const void *expected)
{
    struct operation access = describe(window, target, bytes, "one-sided access");
    uint64_t value = 0;
    if (expected && bytes > 0)
        memcpy(&value, expected, MIN((size_t)bytes, sizeof(value)));
    begin_access(call, access, true, true,
                 note_read(call, &access, hash_mix((uint64_t)place, value)));
}

void window_flush(struct call *call, MPI_Win window, int target)
{
    struct operation flush =
        describe(window, target, NO_BYTES, target == ALL_TARGETS ? "flush all" : "flush");
    begin(call, flush, serves_spin(call, &flush));
}

void window_sync(struct call *call, MPI_Win window)
{
    begin(call, describe(window, ALL_TARGETS, NO_BYTES, NULL), true);
}

void window_lock(struct call *call, MPI_Win window, int target, int type, int assertion)
{
    bool all = target == ALL_TARGETS;
    struct operation lock = describe(window, target, NO_BYTES, all ? "lock all" : "lock");
    /* With MPI_MODE_NOCHECK, MPI takes no lock. */
    if (lock.comm && (all || lock.peer >= 0) && !(assertion & MPI_MODE_NOCHECK)) {
        lock.kind = SNAPSHOT_LOCK;
        lock.peer = all ? SNAPSHOT_ANY : lock.peer;
        lock.flags = type == MPI_LOCK_EXCLUSIVE ? SNAPSHOT_EXCLUSIVE : 0;
    }
    begin(call, lock, serves_spin(call, &lock));
}

static void end_spin(struct call *call, int result)
{
    const struct operation *operation = &call->operations[0];
    struct operation spin = {
        .kind = SNAPSHOT_SPIN,
        .comm = operation->comm,
        .peer = call->type->mode == CALL_POLLING ? state.rank : rereading_of(call)->peer,
        .tag = SNAPSHOT_NONE,
        .bytes = NO_BYTES,
        .text = "change in a window",
    };
    polling_note(call, true);
    state_lock();
    polling_add_probe(call, &spin);
    state_unlock();
    event_end(call, result);
}

void window_end(struct call *call, int result)
{
    if (call->is_empty)
        end_spin(call, result);
    else
        wrapper_finish(call, result, NULL);
    rereading_of(call)->calls_ended = call->thread->calls_ended + !call->is_empty;
}

/* Locking and unlocking all targets give different special values for the peer. */
static uint64_t lock_handle(const struct operation *operation)
{
    return hash_mix((uintptr_t)operation->comm, (uint64_t)MAX(operation->peer, SNAPSHOT_ANY));
}

void window_locked(struct call *call, int result)
{
    struct operation lock = call->operations[0];
    if (result == MPI_SUCCESS && lock.kind == SNAPSHOT_LOCK && !call->is_empty) {
        lock.flags |= SNAPSHOT_HELD;
        state_begin();
        comm_hold(lock.comm);
        struct request *request = request_create(&lock, &call->start, false);
        if (request)
            request_set_handle(request, HANDLE_LOCK, lock_handle(&lock), NULL);
        state_end();
    }
    window_end(call, result);
}

void window_unlocked(struct call *call, int result)
{
    uint64_t handle = lock_handle(&call->operations[0]);
    state_lock();
    struct request *lock = result == MPI_SUCCESS ? request_find(HANDLE_LOCK, handle, NULL) : NULL;
    state_unlock();
    if (lock) {
        state_begin();
        request_destroy(lock);
        state_end();
    }
    window_end(call, result);
}
