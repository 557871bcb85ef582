"""Calls MPICH from the standard library's frames, in the main thread and then in another."""

import ctypes
import heapq
import threading

ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
mpi = ctypes.CDLL(None)
WORLD, THREAD_SERIALIZED = 0x44000000, 2


def meet(times):
    for _ in range(times):
        mpi.MPI_Barrier(WORLD)  # own


def meet_behind_a_module():
    list(heapq.merge([WORLD], [WORLD], key=mpi.MPI_Barrier))  # behind


mpi.MPI_Init_thread(None, None, THREAD_SERIALIZED, ctypes.byref(ctypes.c_int()))
meet(300)
worker = threading.Thread(target=meet, args=[200])
worker.start(), worker.join()
meet_behind_a_module()
mpi.MPI_Finalize()
