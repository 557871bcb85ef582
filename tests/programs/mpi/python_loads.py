"""python_loads.py STEPS SECONDS: as loads.c, in Python's own code, in a library and asleep."""

import hashlib
import sys
from time import monotonic, sleep

from mpi4py import MPI

DATA = bytes(1 << 19)


def large(until):
    while monotonic() < until: sum(range(5000))  # large


def library(until):
    while monotonic() < until: hashlib.sha256(DATA)  # library


def asleep(until):
    sleep(max(until - monotonic(), 0))  # asleep


steps, seconds = int(sys.argv[1]), float(sys.argv[2])
took = dict.fromkeys([large, library, asleep], 0)
for step in range(steps):
    for load, share in (large, 0.5), (library, 0.2), (asleep, 0.3):
        start = monotonic()
        load(start + share * seconds / steps)
        took[load] += monotonic() - start
    MPI.COMM_WORLD.Barrier()
for load, time in took.items():
    print("took", load.__name__, time)
