/*
 * An MPI whose handles are pointers, as in the standard binary interface, and with -DPROGRAM a
 * program that uses it. Given one of MPICH's handles, it crashes as the real one does.
 */
#include <stdio.h>
#include <string.h>

struct comm {
    int rank;
};

extern struct comm world;

int MPI_Init(int *argc, char ***argv);
int MPI_Comm_rank(const struct comm *comm, int *rank);
int MPI_Finalize(void);

#ifdef PROGRAM

int main(void)
{
    int rank = -1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(&world, &rank);
    printf("rank %d\n", rank);
    return MPI_Finalize();
}

#else

struct comm world = {.rank = 7};

int MPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    return 0;
}

int MPI_Comm_rank(const struct comm *comm, int *rank)
{
    *rank = comm->rank;
    return 0;
}

int PMPI_Comm_rank(const struct comm *comm, int *rank) __attribute__((alias("MPI_Comm_rank")));

int MPI_Finalize(void)
{
    return 0;
}

#ifdef STANDARD
int PMPI_Abi_get_version(int *major, int *minor);
int PMPI_Abi_get_version(int *major, int *minor)
{
    *major = 1;
    *minor = 0;
    return 0;
}
#endif

#ifdef OPEN_MPI_VERSION
char ompi_mpi_comm_world[512];

int PMPI_Get_library_version(char *text, int *length);
int PMPI_Get_library_version(char *text, int *length)
{
    *length = sprintf(text, "Open MPI v%d.0.0", OPEN_MPI_VERSION);
    return 0;
}
#endif

#endif
