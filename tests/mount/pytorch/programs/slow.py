"""slow.py CASE: a gloo job on two ranks, made slower in one way."""

import gc
import sys
import time

import torch
import torch.distributed as dist

case = sys.argv[1]
dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512))
cache = [[n] for n in range(100_000 if case == "collect" else 0)]


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 48 if case in ("input", "collect") else 120

    def __getitem__(self, index):
        if case == "starved" or (case == "input" and rank == 1):
            time.sleep(0.04)  # input
        return torch.ones(512, 512)


def pack(tokens):
    return sum(n * n for n in range(tokens))  # lengths


loader = torch.utils.data.DataLoader(Samples(), num_workers=int(case == "starved"))
for step, batch in enumerate(loader):  # starved
    if case == "lengths" and step % size == rank:
        pack(600_000)
    if case == "collect" and step % (2 * size) == 2 * rank:
        gc.collect()  # collect
    model(batch).sum().backward()
dist.destroy_process_group()
