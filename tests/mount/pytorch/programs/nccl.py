"""nccl.py LIBRARY CASE: a job of three ranks on nccl_stand_in.cpp, which is LIBRARY."""

import ctypes
import datetime
import sys
import time

import torch
import torch.distributed as dist

gpu, case = ctypes.CDLL(sys.argv[1]), sys.argv[2]
gpu.stand_in_create.restype = ctypes.c_void_p
created = []


def create(store, rank, size, timeout):
    milliseconds = int(timeout.total_seconds() * 1000)
    created.append(ctypes.c_void_p(gpu.stand_in_create(rank, size, milliseconds)))
    return dist.ProcessGroupGloo(store, rank, size)  # replaced before it is used


def installed(group):
    gpu.stand_in_install(created.pop(), group.group_name.encode())
    return group


dist.Backend.register_backend("standin", create, devices=["cpu"])
dist.init_process_group("standin")
rank, size = dist.get_rank(), dist.get_world_size()
world = installed(dist.group.WORLD)
x = torch.ones(8)
dist.barrier()

if case == "ahead":
    # The processors queue different numbers of collectives behind the one that hangs.
    for step in range((3, 9, 1)[rank]):
        dist.all_reduce(x)  # ahead
if case == "spinning" and rank < 2:
    dist.all_reduce(x)
    while True:  # as CUDA waits for a stream
        pass
if case == "groups":
    first, second = installed(dist.new_group()), installed(dist.new_group())
    for group in (first, second) if rank else (second, first):
        dist.all_reduce(x, group=group)  # groups
if case == "slow":
    for step in range(20):
        time.sleep(0.2 if rank == 2 else 0.01)
        dist.all_reduce(x)  # slow
        gpu.stand_in_synchronize()
if case == "ring":
    dist.recv(x, (rank + 1) % size)  # ring
    dist.send(x, (rank - 1) % size)
if case == "batch" and rank < 2:
    # Only the second message of each batch cannot end.
    first = dist.P2POp(dist.isend if rank else dist.irecv, x, 1 - rank)
    dist.batch_isend_irecv([first, dist.P2POp(dist.irecv, x, 2)])  # batch
if case == "timeout":
    brief = installed(dist.new_group(timeout=datetime.timedelta(seconds=3)))
    if rank < 2:
        dist.all_reduce(x, group=brief)
if case in ("ahead", "batch", "spinning", "timeout") and rank == 2:
    time.sleep(1000)  # asleep
if case in ("healthy", "captured"):
    gpu.stand_in_capture(True)
    captured = dist.all_reduce(x, async_op=True)  # kept, and never run
    time.sleep(0.5)
    gpu.stand_in_capture(False)
    after, before = (rank + 1) % size, (rank - 1) % size
    pair = [dist.P2POp(dist.irecv, x, after), dist.P2POp(dist.isend, x, before)]
    kept = [*dist.batch_isend_irecv(pair), dist.broadcast(x, 1, async_op=True)]
if case == "captured":
    gpu.stand_in_synchronize()
    time.sleep(1000)  # captured

gpu.stand_in_synchronize()
dist.barrier()
dist.destroy_process_group()
assert gpu.stand_in_foreign_queries() == 0
