"""spawn.py METHOD SIZE SCRIPT [ARGUMENT]...: runs a script in workers of torch.multiprocessing.

With the METHOD `fork`, torch is imported once for all of them, which saves seconds.
"""

import os
import runpy
import socket
import sys

import torch.multiprocessing


def work(rank, size, command):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size))
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    method, size, command = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free.getsockname()[1]))
    with open(command[0]) as script:
        if method == "fork" and "DistributedDataParallel" in script.read():
            import torch._dynamo  # which each worker would import otherwise
    torch.multiprocessing.start_processes(work, (size, command), size, start_method=method)
