/* Rank 1 leaves out a collective call of parallel HDF5, in which the others then wait. */
#include <hdf5.h>
#include <unistd.h>

static void write_checkpoint(void)
{
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL); /* collective */
    H5Fclose(H5Fcreate("checkpoint.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access));
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        pause();        /* absent */
    write_checkpoint(); /* checkpoint */
    return MPI_Finalize();
}
