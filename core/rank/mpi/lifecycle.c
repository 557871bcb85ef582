/* The hooks of MPI_Init, MPI_Finalize and MPI_Abort, which open and close the rank's trace. */
#include <stdlib.h>

#include "rank/mpi/hooks.h"
#include "rank/preload/report.h"
#include "rank/tracker/thread_list.h"
#include "rank/tracker/throws.h"

enum lineage {
    LINEAGE_WORLD = 1,
    LINEAGE_SELF,
};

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

/* The call began before the trace was open, with no level and no clock. */
static void begin_again(struct call *call)
{
    WRITE_ONCE(call->level, (uint8_t)READ_ONCE(rankfs_trace_level));
    call->timed = false;
    call_time(call);
}

/* If the launcher gives the rank, the trace opens now, so that a hang in MPI_Init is seen. */
void lifecycle_start(struct call *call)
{
    int rank, size;
    if (state.phase == SNAPSHOT_STARTING) {
        thread_list_before_start();
        fatal_errors_watch();
        if (rankfs_runtime_launcher(&rank, &size) && launcher_fits(rank))
            tracker_open(rank, size);
        begin_again(call);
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
    struct comm *comm = comm_create(SNAPSHOT_COMMUNICATOR, HANDLE_KEY(handle), lineage, &members,
                                    &(struct members){0});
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
    exceptions_note_leaving();
    state_begin();
    tracker_set_phase(SNAPSHOT_FINALIZING);
    if (call) {
        call->awaits = AWAITS_BUFFERED_SENDS;
        call_start(call);
    }
    state_end();
    rankfs_runtime_publish();
    return MPI_SUCCESS;
}

/* "Open MPI v4.1.4, package: ..." or "MPICH Version:\t4.0.2\nMPICH Release date: ..." */
static void note_version(void)
{
    char *text = calloc(1, MPI_MAX_LIBRARY_VERSION_STRING);
    if (text && PMPI_Get_library_version(text, &(int){0}) == MPI_SUCCESS) {
        text[strcspn(text, ",\n")] = '\0';
        for (char *tab = text; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        tracker_set_version(text);
    }
    free(text);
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
    note_version();
    thread_list_after_start();
    tracker_open(rank, size);

    if (level == MPI_THREAD_MULTIPLE)
        tracker_allow_threads();
    state_begin();
    state.rank = rank;
    tracker_set_phase(SNAPSHOT_WORKING);
    WRITE_ONCE(state.other_threads, level == MPI_THREAD_MULTIPLE ? OTHERS_ALL : OTHERS_NONE);
    add_built_in(MPI_COMM_WORLD, LINEAGE_WORLD, (union short_name){"world"}, 0, size);
    add_built_in(MPI_COMM_SELF, LINEAGE_SELF, (union short_name){"self"}, rank, 1);
    state_end();
    fatal_errors_watch();
    throws_watch();
}

void lifecycle_started(struct call *call, int result)
{
    if (result == MPI_SUCCESS && state.phase == SNAPSHOT_STARTING)
        join_job();
    if (!call->recorded) {
        WRITE_ONCE(call->total->untimed, true);
        begin_again(call);
        event_begin(call);
    }
    call_returned(call);
    wrapper_finish(call, result, NULL);
}

void lifecycle_finalized(struct call *call, int result)
{
    wrapper_finish(call, result, NULL);
    if (result != MPI_SUCCESS)
        return;
    state_begin();
    tracker_set_phase(SNAPSHOT_FINALIZED);
    state_end();
}

void lifecycle_close(int result)
{
    if (result == MPI_SUCCESS)
        tracker_close();
}

void lifecycle_abort(struct call *call, int code)
{
    event_begin_with(call, FIELD_CODE, (rankfs_value){.i = code});
    exceptions_note_leaving();
    tracker_fail(SNAPSHOT_ABORTING, call, code, NULL);
    rankfs_report_crash(CRASH_ABORT_CALL, code, NULL);
}
