"""Calls MPI from as many lines as it is told, and last from one at which rank 0 waits."""

import sys
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
for line in range(int(sys.argv[1]) // 100):
    text = "\n" * (100 * line) + "world.Send(b'', MPI.PROC_NULL)\n" * 100
    exec(compile(text, "/home/made_up.py", "exec"))
time.sleep(0.3 * world.rank)
world.Barrier()  # costliest
