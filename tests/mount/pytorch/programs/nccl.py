"""nccl.py CASE: three ranks on GPUs, whose processors run ahead of them."""

import datetime
import os
import sys
import threading
import time

import torch
import torch.distributed as dist
from chosen import init, ones, settle

case = sys.argv[1]
gpu = torch.device("cuda", torch.cuda.current_device())
rank, size = init(**{"device_id": gpu} if case.startswith(("split", "shrink")) else {})
after, before = (rank + 1) % size, (rank - 1) % size
x = ones(8)


def stay_away(absent=2):
    if rank == absent:
        time.sleep(1000)  # asleep


def connected(**keywords):
    """A new group. NCCL connects its members in their first operation, which then holds them up."""
    group = dist.new_group(**keywords)
    dist.all_reduce(x, group=group)
    settle()
    return group


def compute(seconds):
    torch.cuda._sleep(int(seconds * 1e9))


def load_batch(seconds):
    time.sleep(seconds)  # load


def capture():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kept = dist.all_reduce(x, async_op=True)
        kept.wait()
        time.sleep(0.3)
    return graph, kept


dist.barrier()
dist.all_reduce(x)
settle()

if case == "ahead":
    # The processors queue different numbers of collectives behind the one that hangs.
    for step in range((3, 9, 1)[rank]):
        dist.all_reduce(x)  # ahead
    stay_away()
if case == "item":
    dist.all_reduce(x, group=connected())
    stay_away()
    dist.all_reduce(x), x[0].item()  # item
if case == "wait":
    stay_away()
    dist.all_reduce(x, async_op=True).wait()  # wait
if case == "polling":
    stay_away()
    dist.all_reduce(x)  # polling
    while not torch.cuda.current_stream().query():
        time.sleep(0.01)
if case == "idle":
    dist.all_reduce(x)
    time.sleep(1000)  # idle
if case == "groups":
    first, second = connected(), connected()
    for group in (first, second) if rank else (second, first):
        dist.all_reduce(x, group=group)  # groups
if case == "ring":
    dist.recv(x, after)  # ring
    dist.send(x, before)
if case == "batch":
    stay_away()
    # Only the second message of each batch cannot end.
    first = dist.P2POp(dist.isend if rank else dist.irecv, x, 1 - rank)
    dist.batch_isend_irecv([first, dist.P2POp(dist.irecv, x, 2)])  # batch
if case == "timeout":
    brief = connected(timeout=datetime.timedelta(seconds=4))
    stay_away()
    dist.all_reduce(x, group=brief)
if case == "frozen":
    other = connected()
    if rank == 2:
        os.environ["STAND_IN_FREEZES"] = "1"
    dist.all_reduce(x)
    dist.all_reduce(x, group=other)
if case == "split":
    stay_away()
    dist.new_group([0, 1])  # split
if case == "split-healthy":
    pair = dist.new_group([0, 1])
    halves = dist.split_group(split_ranks=[[0], [1, 2]])
    for group in (pair, halves) if rank < 2 else (halves,):
        dist.all_reduce(x, group=group)
if case == "shrink":
    if rank == 1:
        os._exit(0)
    dist.shrink_group([1])
    dist.all_reduce(x)
    stay_away()
    dist.all_reduce(x)  # shrink
if case == "aborted":
    # A watchdog of the program's gives up, and the job starts again.
    watchdog = threading.Timer(4, dist.distributed_c10d._abort_process_group)
    watchdog.start()
    if rank < 2:
        dist.all_reduce(x)  # aborted
        settle()
    watchdog.join()
    init(init_method=f"file://{sys.argv[2]}", rank=rank, world_size=size)
if case == "healthy":
    if "TORCH_NCCL_BLOCKING_WAIT" not in os.environ:  # with which PyTorch cannot capture a wait
        kept = capture()
    else:
        dist.all_reduce(x)
    pair = [dist.P2POp(dist.irecv, x, after), dist.P2POp(dist.isend, x, before)]
    works = [*dist.batch_isend_irecv(pair), dist.broadcast(x, 1, async_op=True)]
if case == "captured":
    kept = capture()
    time.sleep(1000)  # captured
if case in ("replays", "replays-hang"):
    graph, kept = capture()
    for step in range(60):
        if case == "replays-hang" and step == 5:
            stay_away()
        compute(0.1)
        graph.replay()
        settle()
    del graph, kept
for step in range(40 if case in ("even", "late", "in-turn", "hidden", "slow-gpu", "one-reads") else 0):
    is_late = rank == 2 if case == "late" else case == "in-turn" and rank == step % size
    load_batch(0.15 if is_late else 0.01)
    compute(0.15 if case == "hidden" or (case == "slow-gpu" and rank == 2) else 0.03)
    dist.all_reduce(x)  # step
    if case == "hidden" and rank == 0:
        time.sleep(0.12)  # as for the log, while the GPU is busy
    if case != "one-reads" or rank == 0:
        x[0].item()  # loss

settle()
dist.barrier()
dist.destroy_process_group()
