"""leaving.py CASE: rank 1 leaves the job in one of Python's ways, or is late for it."""

import contextlib
import os
import sys
import time

case = sys.argv[1]
if case == "before_import" and os.environ["OMPI_COMM_WORLD_RANK"] == "1":
    time.sleep(1000)  # before_import

from mpi4py import MPI  # noqa: E402


def leave():
    with contextlib.suppress(SystemExit):
        sys.exit(3)
    if case == "sys_exit":
        sys.exit(3)  # sys_exit
    if case == "os_exit":
        os._exit(3)  # os_exit
    if case == "at_the_end":
        MPI.COMM_WORLD.Barrier()
        exit(3)  # at_the_end


MPI.COMM_WORLD.Barrier()
if MPI.COMM_WORLD.rank == 1:
    leave()
MPI.COMM_WORLD.Barrier()
