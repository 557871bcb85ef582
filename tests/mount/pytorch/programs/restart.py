"""Fails on torchrun's first attempt, and succeeds on its second."""

import os

import torch.distributed as dist

attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
# The attempts share torchrun's store, where gloo would find the first one's addresses.
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group("gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=size)
dist.barrier()
assert attempt == "1" or rank == 0
dist.barrier()
dist.destroy_process_group()
