"""Makes freshly initialised networks numerically like trained ones.

Default initialisation leaves biases at zero and scales at one, so a compiler that dropped them would
still give the right answer.
"""

import torch
from torch import nn

from benchmarks.zoo.signatures import Feeds


@torch.no_grad()
def jitter(network: nn.Module) -> None:
    """Moves every bias and every normalisation scale off its neutral value."""
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.add_(0.1 * torch.randn_like(parameter))
        elif parameter.dim() == 1:
            parameter.uniform_(0.7, 1.3)


@torch.no_grad()
def calibrate_batch_norms(network: nn.Module, feeds: Feeds) -> None:
    """Sets running statistics from real activations, which then neither vanish nor blow up with depth."""
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    network(*map(torch.from_numpy, feeds.values()))
    network.eval()
