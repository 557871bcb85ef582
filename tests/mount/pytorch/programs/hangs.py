"""hangs.py CASE: a job of three ranks that goes wrong at the line marked CASE."""

import datetime
import os
import signal
import sys
import time

import torch.distributed as dist
from chosen import BACKEND, ones, settle

case, rank = sys.argv[1], int(os.environ["RANK"])
if case == "init" and rank == 2:
    time.sleep(1000)
dist.init_process_group(BACKEND)  # init
x = ones(8)
dist.all_reduce(x)
settle()

if case == "new_group":
    if rank == 2:
        time.sleep(1000)  # new_group
    dist.new_group()
if case == "monitored":
    if rank == 2:
        time.sleep(1000)  # monitored
    dist.monitored_barrier()
if case == "ring":
    time.sleep(rank / 4)
    dist.all_reduce(x, async_op=True)
    dist.barrier()
    dist.recv(x, (rank + 1) % 3)  # ring
if case == "pipeline":
    if rank > 0:
        dist.recv(x, rank - 1)
    if rank == 0:
        time.sleep(1000)  # pipeline
    if rank < 2:
        dist.send(x, rank + 1)
    settle()
    dist.destroy_process_group()
    sys.exit()
if case in ("timeout", "caught"):
    brief = dist.new_group(timeout=datetime.timedelta(seconds=3))
    if rank == 2:
        time.sleep(1000)  # timeout
    try:
        dist.all_reduce(x, group=brief)
        settle()
    except RuntimeError if case == "caught" else ():
        sys.exit(1)
if case == "killed" and rank == 2:
    os.kill(os.getpid(), signal.SIGKILL)
if case == "finally":
    try:
        if rank == 2:
            raise LookupError("no such\x1b[31m key")  # finally
        dist.all_reduce(x)
    finally:
        dist.destroy_process_group()
dist.barrier()
dist.destroy_process_group()
