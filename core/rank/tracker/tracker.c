#include "rank/tracker/tracker.h"

#include "rank/tracker/observer.h"

/* As what the trace was opened. The size is 0 until that has been tried. */
static int opened_rank, opened_size, open_error;

int tracker_open(int rank, int size)
{
    if (opened_size && rank == opened_rank && size == opened_size)
        return open_error;
    tracker_close();
    opened_rank = rank;
    opened_size = size;
    return open_error = rankfs_runtime_open(rank, size, &observer);
}

void tracker_close(void)
{
    if (opened_size && !open_error)
        rankfs_runtime_close();
    opened_size = 0;
}

void tracker_allow_threads(void)
{
    state.reasons_to_lock |= STATE_THREADED;
}

void tracker_set_phase(enum snapshot_phase phase)
{
    if (phase == SNAPSHOT_WORKING && !state.working_since)
        POKE(state.working_since, runtime_ticks());
    if (phase == SNAPSHOT_WORKING)
        POKE(state.working_until, 0);
    else if (state.phase == SNAPSHOT_WORKING)
        POKE(state.working_until, runtime_ticks());
    POKE(state.phase, phase);
}

/* With no lock: programs abort from signal handlers, which may have interrupted its holder. */
void tracker_fail(enum snapshot_phase phase, const struct call *call, int code, const char *message)
{
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    static struct failure failure;
    if (!atomic_flag_test_and_set(&taken)) {
        failure.phase = phase;
        failure.code = code;
        failure.time = time_now(CLOCK_REALTIME);
        if (call)
            failure.start = call->start;
        if (message)
            memcpy(failure.message, message, strnlen(message, sizeof(failure.message) - 1));
        state.failure = &failure; /* pairs with the load in describe.c */
        atomic_fetch_add(&state.version, 2);
    }
    /* The launcher is about to kill this rank and its rankfs-run, so none would seal it. */
    rankfs_runtime_publish();
}
