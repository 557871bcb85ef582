"""Makes each of gloo's calls once on three ranks, and then uses a data loader."""

import warnings

import torch
import torch.distributed as dist
from chosen import init

warnings.simplefilter("ignore", FutureWarning)  # some calls have had two names
rank, _ = init()


def floats(count):
    return torch.ones(count)


def three(count):
    return [floats(count) for _ in range(3)]


dist.barrier()
dist.broadcast(torch.ones(2, dtype=torch.int64), 1)
dist.reduce(torch.ones(3, dtype=torch.float64), 2)  # reduce
dist.all_reduce(torch.ones(4, dtype=torch.bfloat16))
dist.all_reduce_coalesced([floats(2), floats(3)])
dist.gather(floats(6), three(6) if rank == 1 else None, 1)
dist.all_gather(three(7), floats(7))
dist.all_gather_into_tensor(floats(24), floats(8))
dist.scatter(floats(9), three(9) if rank == 2 else None, 2)
dist.reduce_scatter(floats(10), three(10))
dist.reduce_scatter_tensor(floats(11), floats(33))
dist.all_to_all_single(floats(12), floats(12))
dist.monitored_barrier()
try:
    dist.group.WORLD.broadcast(floats(1), 7)
except (RuntimeError, ValueError):
    pass  # A call that is refused takes no place among the collectives.
dist.all_reduce(floats(13), async_op=True).wait()

# In this group, ranks 1 and 2 are numbered 0 and 1.
pair = dist.new_group([1, 2], group_desc='pair "b"')
if rank == 1:
    dist.send(floats(14), 2, pair, tag=5)
    dist.isend(floats(15), 2, pair).wait()
if rank == 2:
    dist.recv(floats(14), 1, pair, tag=5)
    dist.recv(floats(15), None, pair)
if rank:
    dist.broadcast(floats(16), 2, pair)

# Workers inherit RANK and the hooks, and are no ranks.
assert sum(torch.utils.data.DataLoader(range(5), num_workers=1)) == 10
dist.barrier()
dist.destroy_process_group()
