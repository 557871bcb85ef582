"""Checks that this PyTorch has each private name that rankfs's Python relies on."""

import inspect
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

release = tuple(map(int, torch.__version__.split(".")[:2]))
PARAMETERS = {
    "init_process_group": "backend init_method rank world_size store",
    "_new_process_group_helper": "global_ranks_in_group group_rank group_name group_desc backend",
    "split_group": "parent_pg group_desc",
    "_abort_process_group": "group",
    "_get_split_source": "pg",
    **({"shrink_group": "ranks_to_exclude group"} if release >= (2, 10) else {}),
}
NAMES = [
    (c10d._world, "pg_map pg_group_ranks"),
    (dist.ProcessGroup, "_device_types _get_backend bound_device_id group_name group_desc"),
    (dist.PrefixStore, "underlying_store"),
    (torch._C._distributed_c10d._ProcessGroupWrapper, "wrapped_pg"),
]
if release >= (2, 14):
    NAMES += [
        (dist.ProcessGroup, "register_pre_hook register_post_hook _start_coalescing _end_coalescing"),
        (dist.Work, "get_future get_future_result _source_rank"),
        (torch._C._distributed_c10d.PreHookArgs, "name input_tensors output_tensors root op_id"),
        (torch._C._distributed_c10d.PostHookArgs, "work op_id"),
        (torch._C, "DisableTorchFunction"),
        (torch.cuda, "is_current_stream_capturing"),
        (dist.c10d_logger, "_c10d_logger"),
    ]
    assert torch._C._distributed_c10d.WorkResult.SUCCESS.value == 0

for function, wanted in PARAMETERS.items():
    assert set(wanted.split()) <= set(inspect.signature(getattr(c10d, function)).parameters), function
for owner, wanted in NAMES:
    assert set(wanted.split()) <= set(dir(owner)), (owner, wanted)

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.barrier()
threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
assert release < (2, 14) or any(name.startswith("pt_gloo") for name in threads)
dist.destroy_process_group()
