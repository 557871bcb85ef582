"""restarted.py FOLDER HOW: three ranks abort their group and make it anew, and then rank 2 stays away."""

import os
import sys
import time

import torch.distributed as dist
from chosen import init, ones, settle

rank, x = int(os.environ["RANK"]), ones(4)
for attempt in range(2):
    init(init_method=f"file://{sys.argv[1]}/store{attempt}", rank=rank, world_size=3)
    dist.all_reduce(x)  # each
    if attempt == 0:
        dist.all_reduce(x)
        settle()
        try:
            if sys.argv[2] == "in-handler":
                raise RuntimeError("start again")
        except RuntimeError:
            dist.distributed_c10d._abort_process_group()
        else:
            dist.distributed_c10d._abort_process_group()
if rank == 2:
    time.sleep(1000)  # restarted
dist.all_reduce(x)  # last
settle()
