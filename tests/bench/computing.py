"""computing.py SECONDS STEPS: as computing.c, in Python."""

import random
import sys
from time import monotonic_ns

from mpi4py import MPI

LONGEST_TURN = 2000
PIECE = 3_000_000
DEPTH = 6


def compute() -> int:
    done, last = 0, monotonic_ns()
    while done < PIECE:
        now = monotonic_ns()
        done += now - last if now - last < LONGEST_TURN else 0
        last = now
    return done


def descend(depth: int, path: int) -> int:
    if not depth:
        return compute()
    if path % 4 == 0:
        return descend(depth - 1, path // 4)
    if path % 4 == 1:
        return descend(depth - 1, path // 4)
    if path % 4 == 2:
        return descend(depth - 1, path // 4)
    return descend(depth - 1, path // 4)


def main(seconds: float, steps: int) -> None:
    done = 0
    for step in range(1, steps + 1):
        while done < seconds * 1e9 / steps * step:
            done += descend(DEPTH, random.getrandbits(2 * DEPTH))
        MPI.COMM_WORLD.Barrier()


main(float(sys.argv[1]), int(sys.argv[2]))
