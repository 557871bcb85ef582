/* Small jobs whose traces and dumps are known. The argument names one. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define ROUNDS 500
#define THREADS 4

static int rank, peer, numbers[1024];

/* On three ranks. The communicator numbers them backwards. */
static void arguments(void)
{
    MPI_Comm backwards;
    MPI_Datatype triple;
    MPI_Request requests[3];
    MPI_Comm_split(WORLD, 0, -rank, &backwards);
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    if (rank == 0) {
        MPI_Send(numbers, 2, triple, 0, 7, backwards);
        MPI_Send(numbers, 1, MPI_INT, 2, 8, WORLD);
        MPI_Send(numbers, 1, MPI_INT, MPI_PROC_NULL, 9, WORLD);
    } else if (rank == 2) {
        MPI_Recv(numbers, 10, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, backwards, MPI_STATUS_IGNORE);
        MPI_Irecv(numbers, 2, MPI_INT, MPI_ANY_SOURCE, 8, WORLD, &requests[0]);
        MPI_Irecv(numbers + 2, 1, MPI_INT, 1, 5, WORLD, &requests[1]);
        MPI_Cancel(&requests[1]);
        requests[2] = MPI_REQUEST_NULL;
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    }
    /* A new datatype is likely to get the old one's handle. */
    MPI_Type_free(&triple);
    MPI_Type_contiguous(5, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    MPI_Bcast(numbers, 1, triple, 0, backwards);
    /* MPI ignores the root's send arguments, and the others' receive arguments. */
    MPI_Datatype junk = (MPI_Datatype)0x4c123458;
    if (rank == 1)
        MPI_Gather(MPI_IN_PLACE, -1, junk, numbers, 2, MPI_INT, 1, WORLD);
    else
        MPI_Gather(numbers, 2, MPI_INT, NULL, -1, junk, 1, WORLD);
}

static void report(const char *call, int result)
{
    int class;
    MPI_Error_class(result, &class);
    if (rank == 0)
        printf("%s: %d\n", call, class);
}

#define TRY(call) report(#call, call)

static int handled;
static jmp_buf escape;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    handled++;
}

static void jump_out(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    longjmp(escape, 1);
}

static void handle_errors(MPI_Comm_errhandler_function *function)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

/* Prints what each bad call returns, and how often the error handler ran. */
static void errors(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Status status;
    int flag;
    handle_errors(count_error);
    TRY(MPI_Send(numbers, 1, MPI_INT, 99, 0, WORLD));
    TRY(MPI_Send(numbers, 1, MPI_INT, -99, 0, WORLD));
    TRY(MPI_Send(numbers, -1, MPI_INT, peer, 0, WORLD));
    TRY(MPI_Send(numbers, 1, MPI_INT, peer, -5, WORLD));
    TRY(MPI_Send(NULL, 1, MPI_INT, peer, 0, WORLD));
    TRY(MPI_Send(numbers, 1, MPI_DATATYPE_NULL, peer, 0, WORLD));
    TRY(MPI_Send(numbers, 1, (MPI_Datatype)0, peer, 0, WORLD));
    TRY(MPI_Send(numbers, 1, MPI_INT, peer, 0, MPI_COMM_NULL));
    TRY(MPI_Send(numbers, 1, MPI_INT, peer, 0, (MPI_Comm)0));
#ifndef OPEN_MPI /* where NULL is MPI_STATUS_IGNORE */
    TRY(MPI_Recv(numbers, 1, MPI_INT, peer, 0, WORLD, NULL));
#endif
    TRY(MPI_Isend(numbers, 1, MPI_INT, peer, 0, WORLD, NULL));
    TRY(MPI_Irecv(numbers, 1, MPI_INT, 99, 0, WORLD, &request));
    TRY(MPI_Iprobe(99, 0, WORLD, &flag, &status));
    TRY(MPI_Wait(NULL, &status));
    TRY(MPI_Test(&request, NULL, &status));
    TRY(MPI_Waitall(-1, &request, &status));
    TRY(MPI_Waitall(1, NULL, &status));
    TRY(MPI_Waitany(1, &request, NULL, &status));
    TRY(MPI_Testany(1, &request, NULL, &flag, &status));
    TRY(MPI_Waitsome(1, &request, NULL, NULL, &status));
    TRY(MPI_Testall(1, &request, NULL, &status));
    TRY(MPI_Start(&request));
    TRY(MPI_Startall(1, NULL));
    TRY(MPI_Cancel(&request));
    TRY(MPI_Request_free(&request));
    TRY(MPI_Bcast(numbers, 1, MPI_INT, 99, WORLD));
    TRY(MPI_Allreduce(numbers, numbers + 1, 1, MPI_INT, MPI_OP_NULL, WORLD));
    TRY(MPI_Barrier(MPI_COMM_NULL));
    TRY(MPI_Comm_dup(WORLD, NULL));
    TRY(MPI_Comm_free(&comm));
    TRY(MPI_Comm_create_group(WORLD, MPI_GROUP_NULL, 0, &comm));
    TRY(MPI_Win_fence(0, MPI_WIN_NULL));
    TRY(MPI_File_sync(MPI_FILE_NULL));

    /* These are allowed, and do nothing. */
    request = MPI_REQUEST_NULL;
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    TRY(MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE));
    TRY(MPI_Waitany(1, &request, &flag, &status));
    TRY(MPI_Testsome(1, &request, &flag, numbers, MPI_STATUSES_IGNORE));

    MPI_Send(numbers, 2, MPI_INT, peer, 1, WORLD);
    TRY(MPI_Recv(numbers, 1, MPI_INT, peer, 1, WORLD, MPI_STATUS_IGNORE));
    MPI_Send(numbers, 2, MPI_INT, peer, 1, WORLD);
    MPI_Irecv(numbers, 1, MPI_INT, peer, 1, WORLD, &request);
    TRY(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE));
    TRY(MPI_Barrier(WORLD));
    if (rank == 0)
        printf("handled: %d\n", handled);
}

static void jump(void)
{
    handle_errors(jump_out);
    if (!setjmp(escape))
        MPI_Bcast(numbers, 1, MPI_INT, 99, WORLD);
    MPI_Barrier(WORLD);
}

static int synchronise(MPI_Comm comm, int key, void *value, void *context)
{
    (void)comm, (void)key, (void)value, (void)context;
    return MPI_Barrier(WORLD);
}

static void callback(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, synchronise, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void *exchange(void *argument)
{
    int tag = *(int *)argument, got;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        MPI_Irecv(&got, 1, MPI_INT, rank, tag, WORLD, &requests[0]);
        MPI_Isend(&round, 1, MPI_INT, rank, tag, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        if (got != round)
            abort();
    }
    return NULL;
}

static void threads(void)
{
    pthread_t started[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        pthread_create(&started[i], NULL, exchange, &numbers[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(started[i], NULL);
}

/* Each kind of poll comes up empty many times over, and then finds a message with its own tag. */
static void tight(void)
{
    static char buffer[4096];
    MPI_Buffer_attach(buffer, sizeof(buffer));
    for (int tag = 0; tag < 6 * 20; tag++) {
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Message message;
        int kind = tag % 6, found = 0, index;
        if (kind < 4)
            MPI_Irecv(numbers, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[1]);
        for (int polls = 0; !found; polls++) {
            if (polls == 1000)
                MPI_Bsend(&rank, 1, MPI_INT, rank, tag, WORLD);
            if (kind == 0)
                MPI_Test(&requests[1], &found, MPI_STATUS_IGNORE);
            else if (kind == 1)
                MPI_Testany(2, requests, &index, &found, MPI_STATUS_IGNORE);
            else if (kind == 2)
                MPI_Testall(2, requests, &found, MPI_STATUSES_IGNORE);
            else if (kind == 3)
                MPI_Testsome(2, requests, &found, numbers + 2, MPI_STATUSES_IGNORE);
            else if (kind == 4)
                MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
            else
                MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &message,
                            MPI_STATUS_IGNORE);
        }
        if (kind == 4)
            MPI_Recv(numbers, 1, MPI_INT, rank, tag, WORLD, MPI_STATUS_IGNORE);
        else if (kind == 5)
            MPI_Mrecv(numbers, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    }
}

static void subprocess(void)
{
    if (chdir("/") || system("echo from a shell"))
        abort();
    MPI_Barrier(WORLD);
}

static void talk_to_self(int rounds)
{
    for (int round = 0; round < rounds; round++)
        MPI_Sendrecv(numbers, 1, MPI_INT, 0, round % 30000, numbers + 1, 1, MPI_INT, 0,
                     round % 30000, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void flood(void)
{
    talk_to_self(100000);
}

static void busy(void)
{
    for (;;)
        talk_to_self(1);
}

static void aborts(void)
{
    talk_to_self(ROUNDS);
    MPI_Barrier(WORLD);
    if (rank == 1)
        MPI_Abort(WORLD, 7);
    MPI_Barrier(WORLD);
}

static void crash(void)
{
    talk_to_self(ROUNDS);
    raise(SIGKILL);
}

static int linger(void *unused)
{
    (void)unused;
    closefrom(0);
    return usleep(400000);
}

/* Its memory outlasts it, as when it is killed while another process reads that. */
static void lingers(void)
{
    static char stack[1 << 16];
    clone(linger, stack + sizeof(stack), CLONE_VM, NULL);
    crash();
}

static void spin(void)
{
    MPI_Request requests[256];
    for (int tag = 0; tag < 256; tag++)
        MPI_Irecv(&numbers[tag], 1, MPI_INT, rank, tag, WORLD, &requests[tag]);
    for (unsigned polls = 0;; polls++)
        MPI_Test(&requests[polls % 256], &peer, MPI_STATUS_IGNORE); /* site: spin */
}

static void hang(void)
{
    MPI_Request requests[2];
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_name(copy, "halo");
    MPI_Irecv(numbers, 512, MPI_DOUBLE, peer, 7, WORLD, &requests[0]);
    MPI_Issend(&rank, 4, MPI_BYTE, peer, 9, copy, &requests[1]);
    if (rank == 0)
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* site: waitall */
    for (int flag = 0; !flag; usleep(1000))
        MPI_Iprobe(MPI_ANY_SOURCE, 3, WORLD, &flag, MPI_STATUS_IGNORE); /* site: iprobe */
}

#define SCENARIO(name) \
    {                  \
#name, name    \
    }

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(arguments), SCENARIO(errors), SCENARIO(jump),       SCENARIO(callback),
    SCENARIO(threads),   SCENARIO(tight),  SCENARIO(subprocess), SCENARIO(flood),
    SCENARIO(busy),      SCENARIO(aborts), SCENARIO(crash),      SCENARIO(lingers),
    SCENARIO(spin),      SCENARIO(hang),
};

int main(int argc, char **argv)
{
    int provided;
    if (strcmp(argv[1], "threads"))
        MPI_Init(&argc, &argv);
    else
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    peer = 1 - rank;
    for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++)
        if (!strcmp(argv[1], scenarios[i].name))
            scenarios[i].run();
    return MPI_Finalize();
}
