"""The layers that the networks are made of, in PyTorch and in JAX."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional


class Torch:
    linear = staticmethod(functional.linear)
    gelu = staticmethod(functional.gelu)
    relu = staticmethod(functional.relu)
    silu = staticmethod(functional.silu)
    rsqrt = staticmethod(torch.rsqrt)

    @staticmethod
    def look_up(table: Any, ids: Any) -> Any:
        return functional.embedding(ids, table)

    @staticmethod
    def softmax(x: Any) -> Any:
        return x.softmax(-1)

    @staticmethod
    def layer_norm(x: Any, scale: Any, bias: Any) -> Any:
        return functional.layer_norm(x, scale.shape, scale, bias)

    @staticmethod
    def attention(query: Any, key: Any, value: Any, is_token: Any) -> Any:
        """Each is [batch, length, heads, size]."""
        operands = [x.transpose(1, 2) for x in (query, key, value)]
        return functional.scaled_dot_product_attention(*operands, is_token[:, None, None, :]).transpose(1, 2)

    @staticmethod
    def convolve(x: Any, weight: Any, bias: Any, stride: int) -> Any:
        return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)

    @staticmethod
    def max_pool(x: Any) -> Any:
        return functional.max_pool2d(x, 3, 2, 1)


class Jax:
    def __init__(self) -> None:
        import jax

        self._jax = jax
        self.relu, self.silu, self.softmax, self.rsqrt = (
            jax.nn.relu,
            jax.nn.silu,
            jax.nn.softmax,
            jax.lax.rsqrt,
        )

    def linear(self, x: Any, weight: Any, bias: Any) -> Any:
        return x @ weight.T + bias

    def gelu(self, x: Any) -> Any:
        return self._jax.nn.gelu(x, approximate=False)

    def look_up(self, table: Any, ids: Any) -> Any:
        return table[ids]

    def layer_norm(self, x: Any, scale: Any, bias: Any) -> Any:
        return self._jax.nn.standardize(x, epsilon=1e-5) * scale + bias

    def attention(self, query: Any, key: Any, value: Any, is_token: Any) -> Any:
        return self._jax.nn.dot_product_attention(query, key, value, mask=is_token[:, None, None, :])

    def convolve(self, x: Any, weight: Any, bias: Any, stride: int) -> Any:
        edge = weight.shape[-1] // 2
        return (
            self._jax.lax.conv_general_dilated(x, weight, [stride] * 2, [(edge, edge)] * 2)
            + bias[:, None, None]
        )

    def max_pool(self, x: Any) -> Any:
        lax = self._jax.lax
        return lax.reduce_window(
            x, -float("inf"), lax.max, (1, 1, 3, 3), (1, 1, 2, 2), [(0, 0)] * 2 + [(1, 1)] * 2
        )
