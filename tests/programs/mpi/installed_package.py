"""A module to be installed, which reaches MPI through another installed package."""

import signal

import helper
from mpi4py import MPI


def main():
    if MPI.COMM_WORLD.rank == 1:
        helper.call(signal.pause)  # sleeps
    helper.call(MPI.COMM_WORLD.Barrier)  # waits


if __name__ == "__main__":
    main()
