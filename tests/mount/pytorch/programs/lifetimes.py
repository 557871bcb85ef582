"""lifetimes.py CASE: something happens before init_process_group, in a step, or after the last."""

import os
import sys
import time

import torch
import torch.distributed as dist

case, rank = sys.argv[1], int(os.environ["RANK"])
while case == "late" and rank == 1 and not os.path.exists(sys.argv[2]):
    time.sleep(1)  # late
if case == "early_exit" and rank == 1:
    sys.exit(2)  # early_exit

dist.init_process_group("gloo")
for step in range(10):
    if case == "extra" and rank == 0 and step == 5:
        dist.all_reduce(torch.zeros(1, 8))  # extra
    dist.all_reduce(torch.ones(1, 8))
dist.barrier()
dist.destroy_process_group()

if case == "after" and rank == 1:
    time.sleep(1000)  # after
if case == "status" and rank == 1:
    sys.exit(3)  # status
