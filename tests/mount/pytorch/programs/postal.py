"""A backend that rankfs has never heard of. Its ranks post their tensors in the group's store."""

import collections
import concurrent.futures
import pickle
import time

import torch
import torch.distributed as dist


class Delivery(dist.Work):
    def __init__(self, task, future):
        super().__init__()
        self.task, self.future = task, future

    def wait(self, timeout=None):
        self.task.result()
        return True

    def get_future(self):
        return self.future


class Postal(torch._C._distributed_c10d.Backend):
    supports_coalescing = False  # PyTorch 2.14's own default for this calls itself for ever

    def __init__(self, store, rank, size, timeout):
        super().__init__(rank, size)
        self.store, self.patience = store, timeout.total_seconds()
        self.counts = collections.Counter()
        self.courier = concurrent.futures.ThreadPoolExecutor(1)
        made.append(self)

    def name(self):
        return "postal"

    getBackendName = name

    def fetch(self, key):
        deadline = time.monotonic() + self.patience
        while not self.store.check([key]):
            if time.monotonic() > deadline:
                raise dist.DistBackendError("nothing has come")
            time.sleep(0.005)
        return pickle.loads(self.store.get(key))

    def exchange(self, channel, tensors, senders, use=lambda got: None):
        """Posts `tensors`, and gives `use` what the senders have posted."""
        self.counts[channel] += 1
        prefix, future = f"{channel} {self.counts[channel]} ", torch.futures.Future()

        def deliver():
            self.store.set(f"{prefix}{self.rank()}", pickle.dumps([each.detach().numpy() for each in tensors]))
            use([[*map(torch.from_numpy, self.fetch(f"{prefix}{sender}"))] for sender in senders])
            future.set_result(tensors)

        return Delivery(self.courier.submit(deliver), future)

    def collect(self, call, tensors, *use):
        return self.exchange(call, tensors, range(self.size()), *use)

    def allreduce(self, tensors, options):
        return self.collect("sum", tensors, lambda got: tensors[0].data.copy_(sum(each[0] for each in got)))

    def broadcast(self, tensors, options):
        root = options.rootRank
        if root >= self.size():
            raise ValueError("no such rank")
        return self.collect("spread", tensors, lambda got: tensors[0].data.copy_(got[root][0]))

    def allgather(self, outputs, tensors, options):
        return self.collect("gather", tensors, lambda got: [a.copy_(b[0]) for a, b in zip(outputs[0], got)])

    def barrier(self, options):
        return self.collect("meet", [])

    def send(self, tensors, peer, tag):
        return self.exchange(f"{self.rank()} to {peer}", tensors, [peer])

    def recv(self, tensors, peer, tag):
        return self.exchange(f"{peer} to {self.rank()}", tensors, [peer], lambda got: tensors[0].copy_(got[0][0]))


made = []  # PyTorch does not keep their Python halves
dist.Backend.register_backend("postal", Postal, devices=["cpu"])
