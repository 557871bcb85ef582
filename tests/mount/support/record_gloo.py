"""Records the traces in tests/fixtures/gloo from real four-rank jobs. It needs PyTorch.

    TORCH_FR_BUFFER_SIZE=12 python record_gloo.py JOB...
"""

import contextlib
import datetime
import gzip
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

SIZE = 4


def pair(rank):
    return [dist.new_group([0, 1]), dist.new_group([2, 3])][rank // 2]


def healthy(rank):
    """Calls whose arguments rightly differ between ranks."""
    dist.all_reduce(torch.ones(2 + rank // 2), group=pair(rank))
    dist.all_reduce(torch.ones((2, 3) if rank else (6,)))
    pieces = [torch.ones(2) for _ in range(SIZE)]
    dist.gather(torch.ones(2), None if rank else pieces)
    dist.scatter(torch.ones(2), None if rank else pieces)
    dist.all_gather(pieces, torch.ones(2))
    dist.all_to_all_single(
        torch.ones(10), torch.ones(SIZE * (rank + 1)), [1, 2, 3, 4], [rank + 1] * SIZE
    )
    if rank < 2:
        (dist.recv if rank else dist.send)(torch.ones(5), 1 - rank)
    dist.broadcast(torch.ones(3), 1)
    dist.barrier()


def subgroup(rank):
    """Rank 3 never joins its pair, and the other pair waits for both."""
    group = pair(rank)
    for _ in range(20):
        dist.all_reduce(torch.ones(4))
    if rank != 3:
        dist.all_reduce(torch.ones(2), group=group)
        dist.barrier()


def mismatch(rank):
    """Rank 2 leaves out a collective and goes on to the next."""
    dist.all_reduce(torch.ones(4))
    if rank != 2:
        dist.all_reduce(torch.ones(8))
    dist.barrier()


def timeout(rank):
    """Rank 1 stops, and the others give up on it before they dump."""
    dist.all_reduce(torch.ones(4))
    if rank != 1:
        work = dist.group.WORLD.allreduce([torch.ones(8)], timeout=datetime.timedelta(seconds=1))
        with contextlib.suppress(RuntimeError):
            work.wait()


def slow_pair(rank):
    """Profiled: rank 3 holds up rank 2, and the other pair is not concerned."""
    group = pair(rank)
    dist.barrier()
    with torch.profiler.profile() as profile:
        for _ in range(5):
            time.sleep(0.2 if rank == 3 else 0.01)
            dist.all_reduce(torch.ones(2), group=group)
    profile.export_chrome_trace(f"rank-{rank}.json")
    trace = Path(f"rank-{rank}.json")
    Path(f"{trace}.gz").write_bytes(gzip.compress(trace.read_bytes(), mtime=0))
    trace.unlink()


def run_rank(job, rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=SIZE)
    dist.barrier()
    threading.Thread(target=job, args=[rank], daemon=True).start()
    time.sleep(8)
    if job is not slow_pair:
        Path(f"trace_rank_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace_json())
    time.sleep(2)
    os._exit(0)


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
for name in sys.argv[1:]:
    folder = Path(__file__).resolve().parents[2] / "fixtures/gloo" / name
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(SIZE):
            if not os.fork():
                os.chdir(folder)
                run_rank(globals()[name], number, f"{scratch}/store")
        for _ in range(SIZE):
            os.wait()
