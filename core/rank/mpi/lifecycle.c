/* The hooks of MPI_Init, MPI_Finalize and MPI_Abort, which open and close the rank's trace. */
#include <stdlib.h>

#include "rank/mpi/census.h"
#include "rank/mpi/hooks.h"
#include "rank/mpi/observer.h"

enum lineage {
    LINEAGE_WORLD = 1,
    LINEAGE_SELF,
};

/* As what the trace was opened. The size is 0 until that has been tried. */
static int opened_rank, opened_size;

static void open_trace(int rank, int size)
{
    if (opened_size && rank == opened_rank && size == opened_size)
        return;
    if (opened_size)
        rankfs_runtime_close();
    opened_rank = rank;
    opened_size = size;
    rankfs_runtime_open(rank, size, &observer);
}

/* Under another MPI's launcher, or in a batch script, every process is a job of its own. */
static bool launcher_fits(int rank)
{
    static const char *const names[] = {ABI_RANK_VARIABLES};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && strtol(value, NULL, 10) == rank)
            return true;
    }
    return false;
}

/* If the launcher gives the rank, the trace opens now, so that a hang in MPI_Init is seen. */
void lifecycle_start(struct call *call)
{
    int rank, size;
    if (state.phase == SNAPSHOT_STARTING) {
        census_before_init();
        if (rankfs_runtime_launcher(&rank, &size) && launcher_fits(rank))
            open_trace(rank, size);
        call->detailed = events_level() >= 2;
        call->start.ticks = runtime_ticks();
    }
    state_begin();
    call_start(call);
    state_end();
    event_begin(call);
}

static void add_built_in(MPI_Comm handle, enum lineage lineage, union short_name name, int first,
                         int size)
{
    struct members members = {0};
    for (int rank = first; rank < first + size; rank++)
        members_add(&members, rank);
    struct comm *comm =
        comm_create(COMM_PLAIN, HANDLE_KEY(handle), lineage, &members, &(struct members){0});
    if (comm)
        comm->name = name;
}

/*
 * MPI_Finalize first deletes the attributes of MPI_COMM_SELF, newest first, and libraries do their
 * last work and communication in those callbacks. Only after them has the rank left the job.
 */
static int leave_job(MPI_Comm comm, int key, void *value, void *context)
{
    (void)comm, (void)key, (void)value, (void)context;
    struct call *call = call_current();
    state_begin();
    state.phase = SNAPSHOT_FINALIZING;
    if (call) {
        call->awaits = AWAITS_BUFFERED_SENDS;
        call_start(call);
    }
    state_end();
    rankfs_runtime_publish();
    return MPI_SUCCESS;
}

static void join_job(void)
{
    int rank = 0, size = 1, level = MPI_THREAD_MULTIPLE, key;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    PMPI_Query_thread(&level);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave_job, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    PMPI_Comm_free_keyval(&key);
    datatypes_forget();
    census_after_init();
    open_trace(rank, size);

    if (level == MPI_THREAD_MULTIPLE)
        state.reasons_to_lock |= STATE_THREADED;
    state_begin();
    state.rank = rank;
    state.phase = SNAPSHOT_WORKING;
    state.multiple = level == MPI_THREAD_MULTIPLE;
    add_built_in(MPI_COMM_WORLD, LINEAGE_WORLD, (union short_name){"world"}, 0, size);
    add_built_in(MPI_COMM_SELF, LINEAGE_SELF, (union short_name){"self"}, rank, 1);
    state_end();
}

void lifecycle_started(struct call *call, int result)
{
    if (result == MPI_SUCCESS && state.phase == SNAPSHOT_STARTING)
        join_job();
    if (!call->recorded)
        event_begin(call);
    call_finish(call, result, NULL);
    /* Or an early crash would leave every rank looking stuck in MPI_Init. */
    rankfs_runtime_publish();
}

void lifecycle_finalized(struct call *call, int result)
{
    call_finish(call, result, NULL);
    if (result != MPI_SUCCESS)
        return;
    state_begin();
    state.phase = SNAPSHOT_FINALIZED;
    state_end();
    rankfs_runtime_close();
}

void lifecycle_abort(struct call *call, int code)
{
    /* With no lock: programs abort from signal handlers, which may have interrupted its holder. */
    state.phase = SNAPSHOT_ABORTING;
    atomic_fetch_add(&state.version, 2);
    event_begin_with(call, FIELD_CODE, (rankfs_value){.i = code});
    /* The launcher is about to kill this rank and its rankfs-run, so none would seal it. */
    rankfs_runtime_publish();
}
