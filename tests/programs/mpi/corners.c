/* Hangs that are easy to miss, and ways to end a job. A comment marks a line that a test names. */
#include <setjmp.h>

#include "scenario.h"

#ifdef THREAD_LOCAL
__thread char workspace[16 << 20];
#endif

static void one_message(void)
{
    if (rank == 0)
        send_to(1, 3);
    if (rank == 1)
        receive_from(0, 3);
    MPI_Barrier(WORLD);
}

/* Leaves in `total` the most KiB of address space that the process has had. */
static void address_space(void)
{
    one_message();
    usleep(1200000); /* past a heartbeat */
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; status && fgets(line, sizeof(line), status);)
        if (!strncmp(line, "VmPeak:", strlen("VmPeak:")))
            total = (int)strtol(line + strlen("VmPeak:"), NULL, 10);
    if (status)
        fclose(status);
}

static void no_finalize(void)
{
    MPI_Barrier(WORLD);
    exit(0);
}

static void many_requests(void)
{
    static MPI_Request requests[100000];
    for (int i = 0; i < 100000; i++)
        MPI_Irecv(&block[i], 1, MPI_INT, rank, 1, WORLD, &requests[i]);
    MPI_Wait(&requests[99999], MPI_STATUS_IGNORE);
}

static void many_tags(void)
{
    for (int step = 0; step <= 1000; step++) {
        if (rank == 0)
            send_to(1, step < 1000 ? step : 1001);
        if (rank == 1)
            receive_from(0, step);
    }
    if (rank == 0)
        send_to(1, 1002);
}

static void named_like_a_window(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_name(copy, "win-x");
    if (rank == 0)
        MPI_Send(SMALL, 1, 7, copy);
    if (rank == 1)
        MPI_Recv(SMALL, 0, 8, copy, MPI_STATUS_IGNORE);
}

static void slow_poll(void)
{
    if (rank == 0)
        compute();
    for (int found = 0; !found; usleep(200000))
        MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE);
}

static void fetch_and_flush(MPI_Win window, int *cell)
{
    (void)cell;
    MPI_Fetch_and_op(&word, &total, MPI_INT, rank, 0, MPI_NO_OP, window);
    MPI_Win_flush(rank, window);
}

static void lock_and_get(MPI_Win window, int *cell)
{
    (void)cell;
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    MPI_Get(&total, 1, MPI_INT, rank, 0, 1, MPI_INT, window);
    MPI_Win_unlock(rank, window);
}

static void sync_and_load(MPI_Win window, int *cell)
{
    MPI_Win_sync(window);
    total = *cell;
}

static void spin(void (*read_cell)(MPI_Win, int *))
{
    int *cell;
    MPI_Win window = window_of_int(&cell);
    if (read_cell != lock_and_get)
        MPI_Win_lock_all(0, window);
    MPI_Barrier(WORLD); /* MPICH grants no lock while its owner only calls MPI_Win_sync */
    if (rank == 2)
        compute();
    for (; !total; usleep(500))
        read_cell(window, cell);
}

static void window_spin(void)
{
    spin(fetch_and_flush);
}

static void window_spin_with_locks(void)
{
    spin(lock_and_get);
}

static void window_spin_with_sync(void)
{
    spin(sync_and_load);
}

static void take_lock(MPI_Win window, int target)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Put(SMALL, target, 0, 1, MPI_INT, window);
    MPI_Win_flush(target, window);
}

static void locks_in_a_circle(void)
{
    int *cell;
    MPI_Win window = window_of_int(&cell);
    take_lock(window, rank);
    MPI_Barrier(WORLD);
    take_lock(window, next_rank());
}

static void bridge_with_two_tags(void)
{
    MPI_Comm both;
    MPI_Intercomm_create(split(rank % 2, rank), 0, WORLD, 1 - rank % 2, 7 + rank % 2, &both);
}

/* These two call MPI without a pause until the test ends them, and get somewhere. */
static void counting_by_swaps(void)
{
    int *cell;
    MPI_Win window = window_of_int(&cell);
    MPI_Win_lock_all(0, window);
    for (int count = 0; access("go", F_OK); count++, usleep(500)) {
        MPI_Compare_and_swap(&(int){count + 1}, &count, &total, MPI_INT, rank, 0, window);
        MPI_Win_flush(rank, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void reading_and_writing(void)
{
    int *cell;
    MPI_Win window = window_of_int(&cell);
    for (; access("go", F_OK); usleep(500)) {
        lock_and_get(window, cell);
        take_lock(window, rank);
        MPI_Win_unlock(rank, window);
    }
    MPI_Win_free(&window);
}

static void aborts(void)
{
    if (rank == 1)
        MPI_Abort(WORLD, 17); /* abort */
    compute();
}

static void truncates(void)
{
    if (rank == 0)
        MPI_Send(block, 8, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
        MPI_Recv(SMALL, 0, 0, WORLD, MPI_STATUS_IGNORE); /* truncate */
    compute();
}

static void bad_rank_on_a_copy(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    if (rank == 1)
        MPI_Send(SMALL, 9, 0, copy); /* bad rank */
    compute();
}

static void bad_rank_on_a_window(void)
{
    int *cell;
    MPI_Win window = window_of_int(&cell);
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 9, 0, window); /* bad target */
    compute();
}

static void error_in_an_unfollowed_call(void)
{
    if (rank == 1)
        MPI_Comm_size(MPI_COMM_NULL, &total);
    compute();
}

static void handler_is_unchanged(void)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(WORLD, &handler);
    total = handler == MPI_ERRORS_ARE_FATAL;
}

static jmp_buf escape;

static void jump_out(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    longjmp(escape, 1);
}

/* Rank 0 leaves a receive by longjmp, and computes while rank 1 waits for it. */
static void computes_after_a_jump(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump_out, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    if (rank == 1)
        receive_from(0, 0);
    else if (!setjmp(escape))
        MPI_Recv(&word, -1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    compute();
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        SCENARIO(one_message),
        SCENARIO(address_space),
        SCENARIO(no_finalize),
        SCENARIO(many_requests),
        SCENARIO(many_tags),
        SCENARIO(named_like_a_window),
        SCENARIO(slow_poll),
        SCENARIO(computes_after_a_jump),
        SCENARIO(window_spin),
        SCENARIO(window_spin_with_locks),
        SCENARIO(window_spin_with_sync),
        SCENARIO(locks_in_a_circle),
        SCENARIO(bridge_with_two_tags),
        SCENARIO(counting_by_swaps),
        SCENARIO(reading_and_writing),
        SCENARIO(aborts),
        SCENARIO(truncates),
        SCENARIO(bad_rank_on_a_copy),
        SCENARIO(bad_rank_on_a_window),
        SCENARIO(error_in_an_unfollowed_call),
        SCENARIO(handler_is_unchanged),
        {0},
    };
    return scenario_main(argc, argv, scenarios);
}
