"""Two ranks that fork, join a second world, and exit without destroying it."""

import json
import os
import sys
import threading

import torch
import torch.distributed as dist

rank, x = int(os.environ["RANK"]), torch.ones(8)
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), 2, rank == 0)
dist.init_process_group("gloo", store=dist.PrefixStore("first", store), rank=rank, world_size=2)


def reduce_often():
    for _ in range(300):
        dist.all_reduce(x.zero_())


# Each child drops a Work, while another thread of its parent may have held rankfs's lock.
work = dist.barrier(async_op=True)
work.wait()
thread = threading.Thread(target=reduce_often)
thread.start()
for _ in range(10):
    if not (child := os.fork()):
        del work
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
thread.join()

# The Flight Recorder has the size that the user gave it, and ends with the last collective.
entries = json.loads(torch._C._distributed_c10d._dump_fr_trace_json())["entries"]
sys.stdout.write(f"recorder {len(entries)} {entries[-1]['profiling_name'] == 'gloo:all_reduce'}\n")
sys.stdout.flush()
dist.destroy_process_group()

dist.init_process_group("gloo", store=dist.PrefixStore("second", store), rank=rank, world_size=2)
dist.all_reduce(x)
never_sent = dist.irecv(x, 1 - rank)
dist.barrier()
