/*
 * Tells which binary interface an MPI library has, by what it defines and what it says of itself.
 *
 * Its name is no guide: MVAPICH 4.1's libmpi.so.0 has MPICH's interface, and MPICH 4.3.0's
 * libmpi_abi.so.12 has not. An interposer for the wrong interface would crash the job.
 */
#pragma once

struct mpi_family {
    const char *name; /* of the interposer that fits; NULL if none is sure to */
    const char *why_not;
};

/* `handle` is from dlopen, for a library at `base`. MPI need not be initialized. */
struct mpi_family mpi_family_find(void *handle, const void *base);
