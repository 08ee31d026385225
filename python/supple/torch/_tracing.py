"""Traces a call of a module with its sizes free, and finds out which sizes of 0 and 1 that trace serves.

PyTorch takes every free size to be 2 or more, and records no guard where the module would treat a smaller one
differently. So a trace serves such a size only once it has given the module's own results there.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree

from supple._errors import InputError, UnsupportedError
from supple.torch._exported import Program, named_leaves
from supple.torch._sizes import Expression, hint_of
from supple.torch._translation import traced

Tensors = Sequence[torch.Tensor]
_IMMUTABLE = (type(None), bool, int, float, str, torch.dtype, torch.device)


def describe(leaf: object) -> object:
    """All that a trace assumes of one argument, but for sizes."""
    if isinstance(leaf, torch.Tensor):
        return leaf.dtype, leaf.device, leaf.dim()
    if not isinstance(leaf, _IMMUTABLE):
        raise InputError(
            f"an argument is a {type(leaf).__name__}, whose changes only torch.compile would notice"
        )
    return repr(leaf)


@contextmanager
def plain_inference() -> Iterator[None]:
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


class _WaryRun(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a trace in PyTorch, and raises where its sizes take it off the traced path."""

    def run_node(self, node: torch.fx.Node) -> Any:
        # Private kernels count on the public operators to keep empty tensors away, and some crash on one.
        if str(node.target).startswith(("aten._", "aten.native_")):
            for operand in node.all_input_nodes:
                x = self.env[operand]
                if isinstance(x, torch.Tensor) and x.numel() == 0 and hint_of(traced(operand).numel()) != 0:
                    raise UnsupportedError(f"{node.target} was not traced for an empty tensor")
        result = super().run_node(node)
        if isinstance(result, torch.Tensor) and result.dim() != traced(node).dim():
            raise UnsupportedError(f"{node.target} was traced for another rank")
        return result


class Call(torch.nn.Module):  # type: ignore[misc]
    """A module with all of its arguments but the tensors, which this takes as a list."""

    def __init__(self, module: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        super().__init__()
        self.module = module
        leaves, self._tree = pytree.tree_flatten((arguments, keywords))
        self._others = {place: x for place, x in enumerate(leaves) if not isinstance(x, torch.Tensor)}
        parameters = inspect.signature(module.forward).parameters.values()
        names = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        names += [f"input_{place}" for place in range(len(names), len(arguments))]
        named = named_leaves(dict(zip(names, arguments, strict=False)) | keywords)
        self._names = [name for name, x in named if isinstance(x, torch.Tensor)]

    def forward(self, tensors: Tensors) -> Any:
        rest = iter(tensors)
        leaves = [self._others[i] if i in self._others else next(rest) for i in range(self._tree.num_leaves)]
        arguments, keywords = call = pytree.tree_unflatten(leaves, self._tree)
        results = self.module(*arguments, **keywords)
        if list(map(id, pytree.tree_leaves(call))) != list(map(id, leaves)):
            raise UnsupportedError(
                "the module changes a list or a dict that it is given, so it needs torch.compile"
            )
        return results

    def trace(self, tensors: Tensors) -> Program:
        """Sizes of 0 and 1 stay fixed."""
        # Copies, so that one tensor that is given twice is still two inputs.
        copies = [x.detach().clone(memory_format=torch.contiguous_format) for x in tensors]
        sizes = [dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO) for x in copies]
        try:
            return Program(torch.export.export(self, (copies,), dynamic_shapes=(sizes,)), self._names)
        except torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode as error:
            raise UnsupportedError("the module branches on its data, so it needs torch.compile") from error

    def trace_widely(self, tensors: Tensors) -> Program:
        """With a batch of 1, or a length of 1, as free as any other where the module allows that."""
        wide = list(tensors)
        for place, x in enumerate(tensors):
            free = 1 if x.is_floating_point() else 2
            wide[place] = x.expand(
                [2 if size == 1 and axis < free else size for axis, size in enumerate(x.shape)]
            )
        if any(a.shape != b.shape for a, b in zip(wide, tensors, strict=True)):
            with suppress(Exception):  # Whatever the module raises at sizes that it does not take.
                if (program := self.trace(wide)).admits(tensors) and self.agrees(program, tensors):
                    return program
        return self.trace(tensors)

    def agrees(self, program: Program, tensors: Tensors) -> bool:
        """Whether PyTorch gets the same results from the trace as from the module."""
        try:
            expected = self([x.clone() for x in tensors])
            results = _WaryRun(program.module).run(*program.weights.values(), *tensors)
            actual = pytree.tree_unflatten(results, program.output_tree)
            for pair in zip(pytree.tree_leaves(actual), pytree.tree_leaves(expected), strict=True):
                _assert_alike(*pair)
        except Exception:  # Either may raise anything at sizes that it does not take.
            return False
        return True

    def small_size_conditions(self, program: Program, example: Tensors) -> list[Expression]:
        """What rules out the sizes of 0 and 1 at which the trace is not known to be right."""

        def serves(sizes: dict[Expression, int]) -> bool:
            shapes = program.shapes_at(sizes)
            if any(size < 0 for shape in shapes for size in shape):
                return False
            return self.agrees(program, list(map(_resized, example, shapes)))

        conditions, ones = [], []
        for symbol in program.symbols:
            least = 2 if not serves({symbol: 1}) else 0 if serves({symbol: 0}) else 1
            # SymPy would take a size to be positive, and drop the condition.
            conditions += [sympy.Ge(symbol, least, evaluate=False)] if least else []
            ones += [symbol] if least < 2 else []
        if len(ones) > 1 and not serves(dict.fromkeys(ones, 1)):
            conditions.append(sum(ones) > len(ones))
        return conditions


def _resized(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """With its slices repeated or left out."""
    for axis, size in enumerate(shape):
        x = x.index_select(axis, torch.arange(size) % max(x.shape[axis], 1))
    return x


def _assert_alike(actual: Any, expected: Any) -> None:
    """Decompositions round differently, by a share of the largest value."""
    if isinstance(expected, torch.Tensor) and expected.is_floating_point() and expected.numel():
        share = max(1e-4, 8 * torch.finfo(expected.dtype).eps)
        largest = expected.nan_to_num(0, 0, 0).abs().max().item()
        torch.testing.assert_close(actual, expected, rtol=share, atol=share * largest, equal_nan=True)
    else:
        torch.testing.assert_close(actual, expected)
