"""Rank 1 raises an exception, and then waits for the others in MPI_Finalize as Python exits."""

from mpi4py import MPI


def load(batch):
    raise ValueError(f"bad batch {batch}")  # raise


if MPI.COMM_WORLD.rank == 1:
    load(3)
MPI.COMM_WORLD.Barrier()
