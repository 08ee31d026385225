"""The nodes that JAX runs. It needs their sizes as numbers."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.export import is_symbolic_dim
from jax.extend.core import ClosedJaxpr, Jaxpr

from supple.jax._nodes import Body, Node, Slot
from supple.jax._sizes import evaluate

Numbers = tuple[tuple[str, int], ...]
"""The value of each symbol."""

_MOST_REMEMBERED_SIZES = 64


def _concrete(given: Any, numbers: Numbers) -> Any:
    """A parameter of a primitive, with no symbol left in it."""
    if is_symbolic_dim(given):
        return evaluate(given, dict(numbers))
    if isinstance(given, jax.core.ShapedArray):
        return given.update(shape=_concrete(given.shape, numbers))
    if isinstance(given, tuple | list):
        items = [_concrete(item, numbers) for item in given]
        return type(given)(*items) if hasattr(given, "_fields") else type(given)(items)
    if isinstance(given, ClosedJaxpr) or (isinstance(given, Jaxpr) and not given.constvars):
        body = Body(given)
        traced = jax.make_jaxpr(partial(_interpret, body, numbers))(
            *(_concrete(one.aval, numbers) for one in body.arguments)
        )
        return traced if isinstance(given, ClosedJaxpr) else given if traced.consts else traced.jaxpr
    return given


def _interpret(body: Body, numbers: Numbers, *arguments: Any) -> list[Any]:
    values = dict(zip(body.arguments, arguments, strict=True))
    for node in body.nodes:
        values |= zip(
            node.outputs, Runner(node)(numbers, [value_in(values, one) for one in node.inputs]), strict=True
        )
    return [value_in(values, slot) for slot in body.results]


def value_in(values: dict[Slot, Any], slot: Slot) -> Any:
    return values[slot] if slot.constant is None else slot.constant


class Runner:
    """Runs one node. JAX compiles that for each shape, and finds it again only by the same parameters."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._parameters = lru_cache(_MOST_REMEMBERED_SIZES)(self._concrete_parameters)

    def __call__(self, numbers: Numbers, inputs: Sequence[Any]) -> Sequence[Any]:
        equation, parameters = self._node.equation, self._parameters(numbers)
        if self._node.name == "dim_as_value":
            return [jnp.asarray(parameters["dim"])]
        with equation.ctx.manager:
            results = equation.primitive.bind(*inputs, **equation.primitive.get_bind_params(parameters))
        return list(results) if equation.primitive.multiple_results else [results]

    def _concrete_parameters(self, numbers: Numbers) -> dict[str, Any]:
        given = self._node.equation.params
        return {name: _concrete(value, numbers) for name, value in given.items()} if numbers else dict(given)
