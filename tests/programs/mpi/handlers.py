"""handlers.py CASE: rank 1 raises at its sixth step, and makes a call or exits before that is over.

It calls MPICH through ctypes, so that it runs in every release of Python.
"""

import contextlib
import ctypes
import multiprocessing
import os
import sys

WORLD, BYTE = 0x44000000, 0x4C00010D

ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
mpi = ctypes.CDLL(None)
case, rank = sys.argv[1], ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(WORLD, ctypes.byref(rank))


class Message(str):
    pass


def parse(text):
    return int(text)  # pool


def fail():
    if case == "file":
        open("/no/such/input")  # file
    if case == "arguments":
        raise LookupError(Message("größe"), -7, 0, [])  # arguments
    if case == "wrapped":
        raise RuntimeError("step failed") from ValueError("loss is NaN")  # wrapped
    if case == "pool":
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(parse, ["x"])
    raise ValueError("loss is NaN")  # finally with abort exit quick_exit exit_in_handler


def train():
    for step in range(10):
        with contextlib.suppress(KeyError):
            raise KeyError("harmless")
        if rank.value == 1 and step == 5:
            fail()
        mpi.MPI_Bcast(ctypes.create_string_buffer(1), 1, BYTE, 1, WORLD)


@contextlib.contextmanager
def together():
    try:
        yield
    finally:
        mpi.MPI_Barrier(WORLD)


if case == "with":
    with together():
        train()
elif case in ("abort", "exit", "quick_exit"):
    try:
        train()
    except ValueError:
        if case == "abort":
            mpi.MPI_Abort(WORLD, 1)
        (sys.exit if case == "exit" else os._exit)(3)
else:
    try:
        train()
    except ValueError:
        if case == "exit_in_handler":
            sys.exit(3)
        raise
    finally:
        mpi.MPI_Barrier(WORLD)
mpi.MPI_Finalize()
