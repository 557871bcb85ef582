"""A gloo job to attach to: rank 1 waits for its loader's worker for ever, and rank 0 for rank 1.

With the argument `lag`, rank 1 is only slow, and rank 0 does nothing but wait for it.
"""
import os, sys, time
import torch, torch.distributed as dist

dist.init_process_group("gloo")
rank, pid = dist.get_rank(), os.getpid()


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        if index == 2:
            os.write(1, f"ready {rank} {pid}\n".encode())
        if index == 2 and rank == 1:
            time.sleep(1000)  # worker
        return torch.ones(8)


if sys.argv[1:] == ["lag"]:
    os.write(1, b"ready\n")
    while True:
        time.sleep(0.3 * rank)  # lag
        dist.barrier()

for batch in torch.utils.data.DataLoader(Samples(), num_workers=1, multiprocessing_context="fork"):  # loader
    dist.all_reduce(batch)  # sum
