"""unharmed.py LIBRARY: runs tests/programs/stacks/unharmed.c in a rank of a process group."""

import ctypes
import sys

import torch.distributed as dist

dist.init_process_group("gloo")
dist.barrier()
status = ctypes.CDLL(sys.argv[1]).unharmed()
dist.destroy_process_group()
assert status == 0
