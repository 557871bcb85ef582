"""The backend that a test has chosen for a job, with the variables that pytorch_jobs.py sets."""

import os

import torch
import torch.distributed as dist

BACKEND = os.environ.get("TEST_BACKEND", "gloo")
DEVICE = "cuda" if BACKEND == "nccl" else "cpu"
torch.__version__ = os.environ.get("TEST_RELEASE", torch.__version__)

if BACKEND == "postal":
    import postal  # registers it
if "TEST_LENDS_HOOKS" in os.environ:
    import lent_hooks
if BACKEND == "nccl":
    # NCCL lets ranks share a GPU only if it takes them to be on different hosts.
    os.environ.update(NCCL_HOSTID=os.environ["RANK"], NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.cuda.set_device(int(os.environ["RANK"]) % torch.cuda.device_count())


def init(**keywords):
    dist.init_process_group(BACKEND, **keywords)
    return dist.get_rank(), dist.get_world_size()


def ones(*shape, **keywords):
    return torch.ones(*shape, **keywords).to(DEVICE)


def settle():
    """Waits for what has been issued."""
    if DEVICE == "cuda":
        torch.cuda.synchronize()
