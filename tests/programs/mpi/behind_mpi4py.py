"""Rank 1 waits for a queue that nothing fills, and the others wait for it."""

import queue

from mpi4py import MPI


def average(value):
    return MPI.COMM_WORLD.allreduce(value)  # allreduce


if MPI.COMM_WORLD.rank == 1:
    queue.Queue().get()  # absent
average(1.0)  # average
