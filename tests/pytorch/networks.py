"""Small seeded relatives of real architectures, and inputs for them."""

import torch
from torch import nn
from torch.nn import functional


class Encoder(nn.Module):
    """With its output weights tied to its embeddings."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(50, 32), nn.Embedding(64, 32)
        self.projection, self.mix, self.norm = nn.Linear(32, 96), nn.Linear(32, 32), nn.LayerNorm(32)
        self.dropout = nn.Dropout(dropout)

    def forward(self, ids, mask):
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1]))
        query, key, value = self.projection(x).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, mask[:, None, None])
        x = self.norm(x + self.dropout(functional.gelu(self.mix(mixed.transpose(1, 2).flatten(2)))))
        return functional.linear(x, self.tokens.weight) / 8


def encoder_inputs(batch, length):
    mask = torch.rand(batch, length) < 0.8
    mask[:, 0] = True
    return torch.randint(50, (batch, length)), mask


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.down = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(16, 32, 3, 2, 1, groups=2), nn.GroupNorm(4, 32), nn.SiLU()
        )
        self.up = nn.Sequential(nn.ConvTranspose2d(32, 16, 2, 2), nn.Upsample(scale_factor=2))
        self.last = nn.Conv2d(32, 5, 1)

    def forward(self, x):
        x = self.first(x)
        return self.last(torch.cat([x, self.up(self.down(x))], 1))


def images(batch, quarter):
    return (torch.randn(batch, 3, 4 * quarter, 4 * quarter + 8),)
