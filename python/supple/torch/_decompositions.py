"""What AOTAutograd breaks down before Supple sees a graph."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx.experimental.symbolic_shapes import optimization_hint

aten = torch.ops.aten

# Beyond the core set.
_MORE = [
    aten._adaptive_avg_pool2d,
    aten._batch_norm_no_update,
    aten._batch_norm_with_update_functional,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten.addmv,
    aten.clamp_max,
    aten.clamp_min,
    aten.dist,
    aten.grid_sampler_2d,
    aten.linalg_vector_norm,
    aten.narrow_copy,
    aten.native_batch_norm,
    aten.permute_copy,
    aten.unbind_copy,
    aten.upsample_bicubic2d,
    aten.upsample_bilinear2d,
    aten.upsample_linear1d,
    aten.upsample_nearest1d,
    aten.upsample_nearest2d,
    aten.upsample_nearest3d,
    aten.upsample_trilinear3d,
    aten.view_copy,
]
# These have rules, or PyTorch's own kernel must run: a decomposition would draw other random numbers.
_WHOLE = [
    aten._scaled_dot_product_flash_attention_for_cpu,
    aten.silu,
    aten.bernoulli,
    aten.fill,
    aten.rrelu_with_noise,
]


def _dropout(x: torch.Tensor, probability: float, is_training: bool | None) -> Any:
    """PyTorch draws the mask, just as it does in eager mode."""
    if is_training is False or not 0 < probability < 1 or x.device.type != "cpu":
        return NotImplemented
    # Eager mode fills a tensor like `x` in the order of its memory.
    blank = torch.empty_like(x, dtype=torch.bool)
    order = sorted(range(x.dim()), key=lambda axis: -optimization_hint(blank.stride(axis)))
    mask = aten.bernoulli.p(blank.permute(order), 1 - probability).permute(
        [order.index(axis) for axis in range(x.dim())]
    )
    return x * (mask.to(x.dtype) / (1 - probability)), mask


def _attention_backward(
    gradient: torch.Tensor,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    result: torch.Tensor,
    _log_sums: torch.Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: torch.Tensor | None = None,
    scale: Any = None,
) -> Any:
    """It computes the weights again, so the forward kernel need give nothing but its result."""
    if dropout:
        return NotImplemented
    dtype, wide = query.dtype, torch.promote_types(query.dtype, torch.float32)
    gradient, query, key, value, result = (x.to(wide) for x in (gradient, query, key, value, result))
    batch, heads, length, _ = key.shape
    sharing = query.shape[1] // heads

    def repeated(x: torch.Tensor) -> torch.Tensor:
        return x.unsqueeze(2).expand(-1, -1, sharing, -1, -1).flatten(1, 2)

    def summed(x: torch.Tensor) -> torch.Tensor:
        return x if sharing == 1 else x.reshape(batch, heads, sharing, length, x.shape[-1]).sum(2)

    key, value = repeated(key), repeated(value)
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = query @ key.mT * scale
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        scores = scores.masked_fill(
            torch.arange(length) > torch.arange(query.shape[2])[:, None], float("-inf")
        )
    weights = torch.where(scores.amax(-1, keepdim=True) == float("-inf"), 0, scores.softmax(-1))
    of_scores = weights * (gradient @ value.mT - (gradient * result).sum(-1, keepdim=True)) * scale
    gradients = of_scores @ key, summed(of_scores.mT @ query), summed(weights.mT @ gradient)
    # In the layout of PyTorch's kernel, on which later views rely.
    return tuple(x.to(dtype).transpose(1, 2).contiguous().transpose(1, 2) for x in gradients)


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = {**core_aten_decompositions(), **get_decompositions(_MORE)}
    return {
        operator: function for operator, function in table.items() if operator.overloadpacket not in _WHOLE
    } | {
        aten.native_dropout.default: _dropout,
        aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _attention_backward,
    }
