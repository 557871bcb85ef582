"""parents.py CASE: rank 1 hands work to a child process, which hangs or dies, while rank 0 waits."""

import concurrent.futures
import ctypes
import multiprocessing
import subprocess
import sys
import time


def work(item):
    if item == "hang":
        time.sleep(1000)  # pool executor process forkserver script
    if item == "crash":
        ctypes.string_at(0)  # pool_crash
    if item == "raise":
        raise KeyError("corrupt sample") from OSError("short read")  # pool_raise process_raise


def hand_over(case):
    fork = multiprocessing.get_context("fork")
    if case in ("pool", "forkserver", "pool_crash", "pool_raise"):
        context = multiprocessing.get_context(case) if case == "forkserver" else fork
        with context.Pool(3) as pool:
            pool.map(work, ["", case.partition("_")[2] or "hang", ""])
    elif case == "executor":
        concurrent.futures.ProcessPoolExecutor(2, fork).submit(work, "hang").result()
    elif case == "process":
        child = fork.Process(target=work, args=["hang"])
        child.start()
        child.join()
    elif case == "process_raise":
        results = fork.Queue()
        fork.Process(target=work, args=["raise"]).start()
        results.get()
    elif case == "script":
        subprocess.run([sys.executable, __file__, "child"], capture_output=True)
    elif case == "bystander":
        subprocess.Popen(["sleep", "1000"])
        time.sleep(1000)  # bystander


if __name__ == "__main__" and sys.argv[1] == "child":
    work("hang")
elif __name__ == "__main__":
    from mpi4py import MPI

    if MPI.COMM_WORLD.rank == 1:
        hand_over(sys.argv[1])
    MPI.COMM_WORLD.Barrier()
