"""pytorch_job.py WORK STORE RANK: one of two gloo ranks for pytorch_rows.py. Prints its figures."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
import torch.distributed as dist

STEP_SECONDS = 0.02


def typical_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def ddp_step(rows: int) -> Callable[[], object]:
    layers = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(8)))
    model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.5)
    batch = torch.ones(rows, 256)
    return lambda: model(batch).sum().backward()


def seconds_alone(rank: int) -> float:
    """An all-reduce with no peer to wait for, whose time is steady enough to show a microsecond."""
    # The group's threads inherit one processor: the time to wake another varies by 7 us between jobs.
    processors = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(processors)})
    group, one = dist.new_group([0]), torch.zeros(1)
    seconds = 0 if rank else typical_seconds(lambda: dist.all_reduce(one, group=group), 20_000)
    os.sched_setaffinity(0, processors)
    dist.barrier()
    return seconds


def private_megabytes() -> float:
    """Without the pages of libraries, which all the ranks of a host share."""
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return sum(int(fields[name].split()[0]) for name in ("RssAnon", "RssShmem")) * 1024 / 1e6


def main(work: str, store: str, rank: int) -> None:
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    one = torch.zeros(1)
    if work == "calibrate":
        seconds = typical_seconds(ddp_step(512), 20)
        print("rows", round(512 * STEP_SECONDS / seconds))
    elif work == "hang":
        dist.barrier()
        if rank == 1:
            time.sleep(600)
        print("since", time.time(), flush=True)
        dist.all_reduce(one)
    elif work == "alone":
        print("alone", seconds_alone(rank))
    elif work == "profiled":
        with torch.profiler.profile():
            print("alone", seconds_alone(rank))
    else:
        print("alone", seconds_alone(rank))
        print("reduce", typical_seconds(lambda: dist.all_reduce(one), 5000))
        print("memory", private_megabytes())
        print("step", typical_seconds(ddp_step(int(work)), 150))
    dist.destroy_process_group()


main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
