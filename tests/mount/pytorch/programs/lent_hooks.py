"""Gives ProcessGroup the hooks of PyTorch 2.14, for the one CUDA build that can be had, which is older.

The Works, their futures, the watchdog and the batches are still the real NCCL backend's. As in the
class that replaces that one in 2.15, a synchronous operation has a Work too.
"""

import collections
import enum
import itertools
from types import SimpleNamespace

import torch.distributed as dist

Name = enum.Enum("Name", "ALLREDUCE BROADCAST BARRIER SEND RECV")
hooks = collections.defaultdict(dict)
numbers = itertools.count()


def lend(name):
    original = getattr(dist.ProcessGroup, name.name.lower())

    def method(group, *arguments, **keywords):
        tensors, options = (arguments or ([], keywords["opts"]))[:2]
        root = options if name in (Name.SEND, Name.RECV) else getattr(options, "rootRank", -1)
        if hasattr(options, "asyncOp"):
            options.asyncOp = True
        inputs, outputs = ([], tensors) if name is Name.RECV else (tensors, [])
        given = SimpleNamespace(name=name, root=root, input_tensors=inputs, output_tensors=outputs, op_id=next(numbers))
        hooks[group.group_name]["pre"](given)
        given.work = original(group, *arguments, **keywords)
        hooks[group.group_name]["post"](given)
        return given.work

    setattr(dist.ProcessGroup, name.name.lower(), method)


for each in Name:
    lend(each)
dist.ProcessGroup.register_pre_hook = lambda group, _, hook: hooks[group.group_name].update(pre=hook)
dist.ProcessGroup.register_post_hook = lambda group, _, hook: hooks[group.group_name].update(post=hook)
