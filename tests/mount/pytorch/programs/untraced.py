"""A gloo job to attach to: rank 1 waits for its loader's worker for ever, and rank 0 for rank 1.

With the argument `lag`, rank 1 is only slow, and rank 0 does nothing but wait for it.
"""
import os, sys, time
import torch, torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        if index == 2 and rank == 1:
            time.sleep(1000)  # worker
        return torch.ones(8)


def say_ready():
    os.write(1, f"ready {rank} {os.getpid()}\n".encode())


if sys.argv[1:] == ["lag"]:
    say_ready()
    while True:
        time.sleep(0.3 * rank)  # lag
        dist.barrier()

loader = torch.utils.data.DataLoader(Samples(), num_workers=1, multiprocessing_context="fork")
for step, batch in enumerate(loader):  # loader
    if (rank, step) == (0, 2):
        say_ready()
    dist.all_reduce(batch)  # sum
    if (rank, step) == (1, 1):
        say_ready()
