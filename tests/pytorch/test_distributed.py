"""DistributedDataParallel, on two local processes."""

import copy

import torch
from torch import distributed, nn


def train(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.set_num_threads(1)
    ours = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(600, 600), nn.Tanh())))
    theirs = copy.deepcopy(ours)
    # Buckets so small that Dynamo splits the graph between them.
    wrapped = [nn.parallel.DistributedDataParallel(module, bucket_cap_mb=1) for module in (ours, theirs)]
    compiled = torch.compile(wrapped[0], backend="supple", options={"strict": True})
    torch.manual_seed(rank)
    for length in (5, 9):
        x = torch.randn(length, 600)
        for module in (compiled, wrapped[1]):
            module(x).square().sum().backward()
    gradients = [[weight.grad for weight in module.parameters()] for module in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)
    distributed.destroy_process_group()


def test_gradients_are_averaged_as_in_eager(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train, (tmp_path / "store",), nprocs=2)
