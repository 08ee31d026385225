"""Small PyTorch networks, and their ONNX models."""

import io
import warnings

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional


class Layer(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x, mask):
        split = (
            layer(x).reshape(x.shape[0], x.shape[1], self.heads, x.shape[2] // self.heads).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(*split, mask[:, None, None, :] != 0)
        x = self.first_norm(x + self.merge(mixed.transpose(1, 2).flatten(2)))
        return self.second_norm(x + self.down(functional.gelu(self.up(x))))


class Bert(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.words, self.places = nn.Embedding(50, width), nn.Embedding(40, width)
        self.layers = nn.ModuleList(Layer(width, 4) for _ in range(2))
        self.head = nn.Linear(width, 3)

    def forward(self, ids, mask):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1]))
        for layer in self.layers:
            x = layer(x, mask)
        return self.head(x[:, 0].tanh())

    @staticmethod
    def batch(rows, length, seed=0):
        random = np.random.default_rng(seed)
        mask = np.arange(length) < random.integers(1, length + 1, (rows, 1))
        feeds = {"ids": random.integers(0, 50, (rows, length)), "mask": mask.astype(np.int64)}
        return feeds, random.integers(0, 3, rows)


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(
            nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.SiLU(), nn.Conv2d(16, 16, 1)
        )
        self.down = nn.Sequential(nn.Conv2d(16, 24, 3, 2, 1), nn.ReLU6(), nn.AvgPool2d(2, 1, 1))
        self.head = nn.Linear(24, 3)

    def forward(self, image):
        x = self.stem(image)
        return self.head(self.down(x + self.block(x)).mean((2, 3)))

    @staticmethod
    def batch(rows, side, seed=0):
        random = np.random.default_rng(seed)
        return {"image": random.standard_normal((rows, 3, side, side + 1), np.float32)}, random.integers(
            0, 3, rows
        )


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(5, 8, batch_first=True, bidirectional=True), nn.Linear(16, 3)

    def forward(self, x):
        return self.head(self.lstm(x)[0].mean(1))

    @staticmethod
    def batch(rows, length, seed=0):
        random = np.random.default_rng(seed)
        return {"x": random.standard_normal((rows, length, 5), np.float32)}, random.integers(0, 3, rows)


def seeded(kind):
    """With no two tensors equal, since an exporter keeps only one of those."""
    torch.manual_seed(0)
    module = kind().eval()
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.1 * torch.rand_like(tensor)
    return module


def tensors(feeds):
    return tuple(map(torch.from_numpy, feeds.values()))


def exported(module, **options):
    """Unfolded, so that each weight keeps its name."""
    feeds = module.batch(2, 7)[0]
    free = {"image": {0: "batch", 2: "height", 3: "width"}}
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tensors(feeds),
            file,
            dynamo=False,
            do_constant_folding=False,
            input_names=list(feeds),
            output_names=["logits"],
            dynamic_axes={name: free.get(name, {0: "batch", 1: "length"}) for name in feeds},
            **{"training": torch.onnx.TrainingMode.PRESERVE, **options},
        )
    return onnx.load_from_string(file.getvalue())
