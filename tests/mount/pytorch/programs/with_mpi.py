"""with_mpi.py FILE: uses mpi4py and torch.distributed in turn."""

import sys

import torch.distributed as dist
from mpi4py import MPI

world = MPI.COMM_WORLD
dist.init_process_group("gloo", f"file://{sys.argv[1]}", rank=world.rank, world_size=world.size)
world.Barrier()
dist.barrier()
dist.destroy_process_group()
world.Barrier()
