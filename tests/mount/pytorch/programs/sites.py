"""sites.py FOLDER: all-reduces from far below the user's lines, each of a size of its own."""

import ctypes
import sys
import threading
from pathlib import Path

import torch
import torch.distributed as dist
from chosen import init

PR_SET_NAME = 15
TRAINER = """import torch.distributed as dist
def fit(tensor, depth):
    return fit(tensor, depth - 1) if depth else dist.all_reduce(tensor)
"""


def in_thread(name, function, *arguments):
    ctypes.CDLL(None).prctl(PR_SET_NAME, name)  # for the new thread to inherit
    worker = threading.Thread(target=function, args=arguments, name=name.decode())
    worker.start(), worker.join()  # backward


def reduce_own():
    dist.all_reduce(torch.ones(3))  # thread


packages = Path(sys.argv[1])
packages.mkdir()
(packages / "trainer.py").write_text(TRAINER)
sys.path.append(str(packages))
import trainer

init()
trainer.fit(torch.ones(1), 100)  # deep
in_thread(b"loader", trainer.fit, torch.ones(2), 0)
in_thread(b"pt_autograd_0", reduce_own)
in_thread(b"pt_autograd_0", dist.all_reduce, torch.ones(4))
dist.destroy_process_group()
