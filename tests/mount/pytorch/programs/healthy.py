"""healthy.py KIND...: trains on four ranks in each way, and prints a digest of the weights."""

import hashlib
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 16))


def train(model, seed, step=None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    generator = torch.Generator().manual_seed(seed)
    for _ in range(5):
        batch = torch.randn(8, 16, generator=generator)
        step(batch) if step else model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def ddp():
    return train(DistributedDataParallel(network(), find_unused_parameters=True), rank)


def compiled():
    """A collective inside a graph, with no break, and DDP's around it."""

    @torch.compile(backend="aot_eager", fullgraph=True)
    def shared(batch):
        batch = batch * 2
        dist.all_reduce(batch)
        return batch + 1

    model = torch.compile(DistributedDataParallel(network()), backend="aot_eager")
    return train(model, rank, lambda batch: model(shared(batch)).square().mean().backward())


def fsdp():
    return train(fully_shard(network(), mesh=init_device_mesh("cpu", (4,))), rank)


def mesh():
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    model = parallelize_module(network(), grid["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return train(fully_shard(model, mesh=grid["dp"]), rank // 2)


def pipeline():
    model = network()
    stage = PipelineStage(model, rank, 4, torch.device("cpu"))
    schedule = ScheduleGPipe(stage, n_microbatches=4, loss_fn=nn.functional.mse_loss)
    return train(model, 0, lambda batch: schedule.step(*[batch][: rank == 0], target=batch))


dist.init_process_group("gloo")
rank = dist.get_rank()
for kind in sys.argv[1:]:
    digest = hashlib.sha256()
    for weights in globals()[kind]().parameters():
        local = weights.to_local() if isinstance(weights, DTensor) else weights
        digest.update(local.detach().numpy().tobytes())
    sys.stdout.write(f"{kind} {rank} {digest.hexdigest()}\n")
    sys.stdout.flush()
dist.barrier()
dist.destroy_process_group()
