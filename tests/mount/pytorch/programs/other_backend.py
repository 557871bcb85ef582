"""Makes three calls on a backend that rankfs does not follow."""

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # registers it

dist.init_process_group("gloo")
group = dist.new_group(backend="fake")
for _ in range(3):
    dist.all_reduce(torch.ones(1), group=group)
dist.barrier()
dist.destroy_process_group()
