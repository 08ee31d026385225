"""Kernels and their gradients as PyTorch's operators. Importing this module imports PyTorch."""

import ast
import json
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from supple import _native
from supple._compile import kernel
from supple._errors import InputError
from supple._grad import grad
from supple._model import Model
from supple._names import encode

_OPERATIONS: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


def call(model: Any, inputs: Sequence[Any]) -> list[Tensor]:
    """Goes through PyTorch's dispatcher only if something there is watching."""
    if not all(isinstance(each, (Tensor, np.ndarray)) for each in inputs):
        raise InputError("beside a tensor, a kernel takes only tensors and arrays")
    tensors = [torch.as_tensor(each) for each in inputs]
    if torch.compiler.is_compiling() or any(
        each.requires_grad or type(each) is not Tensor for each in tensors
    ):
        outputs: list[Tensor] = torch.ops.supple.kernel(tensors, model.source)
        return outputs
    return _run(model, tensors)


def _run(model: Model, inputs: Sequence[Tensor]) -> list[Tensor]:
    outputs = Model.__call__(model, *(each.detach() for each in inputs))
    return [_to_tensor(each) for each in (outputs if isinstance(outputs, tuple) else [outputs])]


def _to_tensor(array: Any) -> Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


@lru_cache(maxsize=256)
def _compiled(source: str) -> Model:
    return kernel(source)


def _run_source(inputs: list[Tensor], source: str) -> list[Tensor]:
    return _run(_compiled(source), inputs)


def _size(node: ast.expr, inputs: Sequence[Tensor]) -> Any:
    """A size as the native module writes it, in which `s1_0` is the first size of the second input."""
    match node:
        case ast.Name(name):
            position, axis = map(int, name[1:].split("_"))
            return inputs[position].shape[axis]
        case ast.UnaryOp(_, operand):
            return -_size(operand, inputs)
        case ast.BinOp(left, operation, right):
            return _OPERATIONS[type(operation)](_size(left, inputs), _size(right, inputs))
        case ast.Call(ast.Name(name), arguments) if name in _OPERATIONS:
            return _OPERATIONS[name](*(_size(each, inputs) for each in arguments))
    return ast.literal_eval(node)


def _outputs_like(inputs: list[Tensor], source: str) -> list[Tensor]:
    ranks, outputs = _native.kernel_outputs(encode(source, "a kernel"))
    if [each.dim() for each in inputs] != ranks:
        raise InputError(f"the kernel takes tensors of the ranks {ranks}")
    return [
        inputs[0].new_empty(
            [_size(ast.parse(size, mode="eval").body, inputs) for size in shape], dtype=getattr(torch, dtype)
        )
        for dtype, shape in outputs
    ]


@lru_cache(maxsize=256)
def _compiled_gradient(source: str, steps: str) -> Model:
    *earlier, last = json.loads(steps)
    model = _compiled_gradient(source, json.dumps(earlier)) if earlier else _compiled(source)
    return grad(model, [model.inputs[position].name for position in last])


def _run_gradient(inputs: list[Tensor], source: str, steps: str) -> list[Tensor]:
    """`steps` is JSON: for each differentiation in turn, the positions of the inputs that it is by."""
    return _run(_compiled_gradient(source, steps), inputs)


def _gradients_like(inputs: list[Tensor], source: str, steps: str) -> list[Tensor]:
    return [inputs[position].new_empty(inputs[position].shape) for position in json.loads(steps)[-1]]


def _remember(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    tensors, ctx.source, *ctx.steps = inputs
    ctx.save_for_backward(*tensors)
    ctx.wanted = [position for position, each in enumerate(tensors) if each.requires_grad]
    ctx.has_gradient = [each.is_floating_point() for each in output]


def _backward(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    inputs = list(ctx.saved_tensors)
    steps = [*(json.loads(ctx.steps[0]) if ctx.steps else []), ctx.wanted]
    seeds = list(compress(gradients, ctx.has_gradient))
    found = dict(zip(ctx.wanted, _gradient(inputs + seeds, ctx.source, json.dumps(steps)), strict=True))
    return [found.get(position) for position in range(len(inputs))], None, *(None for _ in ctx.steps)


_operator = torch.library.custom_op("supple::kernel", _run_source, mutates_args=(), device_types="cpu")
_operator.register_fake(_outputs_like)
_operator.register_autograd(_backward, setup_context=_remember)
_gradient = torch.library.custom_op(
    "supple::kernel_gradient", _run_gradient, mutates_args=(), device_types="cpu"
)
_gradient.register_fake(_gradients_like)
_gradient.register_autograd(_backward, setup_context=_remember)
