"""A job that does little but wait for its DataLoader's worker, until it is killed."""

import torch
import torch.distributed as dist


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 1 << 20

    def __getitem__(self, index):
        return float(sum(range(2_000_000)))  # decode


dist.init_process_group("gloo")
for batch in torch.utils.data.DataLoader(Samples(), num_workers=1):
    dist.all_reduce(batch)
