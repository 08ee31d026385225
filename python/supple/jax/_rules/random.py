"""Random keys and bits. Each step is translated from JAX's own definition of it, so the bits are JAX's."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import jax
from jax._src.random import prng

from supple._adapters.building import apply
from supple._native import Value, ops
from supple.jax._arrays import layout_of
from supple.jax._rules.registry import Op, rule

rule("random_wrap random_unwrap random_clone")(lambda op, x: x)
rule("threefry2x32")(
    lambda op, *words: [ops.broadcast_to(one, op.shape) for one in ops.threefry(words[:2], words[2:])]
)


@rule("iota_2x32_shape")
def _counters(op: Op) -> list[Value]:
    counters = ops.reshape(op.graph.iota(prod(op.shape)), op.shape)
    return [apply("shift_right", counters, counters.like(32)), counters]


def _as_defined(op: Op, operands: Sequence[Value], definition: Callable[..., Any]) -> list[Value]:
    specs = [jax.ShapeDtypeStruct(*layout_of(slot.aval)[::-1]) for slot in op.node.inputs]
    with op.node.equation.ctx.manager:
        jaxpr = jax.make_jaxpr(definition)(*specs)
    return op.translation.run(jaxpr, operands)


@rule("random_seed")
def _seed(op: Op, *operands: Value) -> list[Value]:
    return _as_defined(op, operands, lambda seeds: prng.random_seed_impl_base(seeds, impl=op["impl"]))


@rule("random_split random_fold_in random_bits")
def _from_keys(op: Op, *operands: Value) -> list[Value]:
    keys = op.node.inputs[0].aval
    kind, parameters = keys.dtype._impl, op.node.equation.params
    definitions: dict[str, Callable[..., Any]] = {
        "random_split": lambda words: prng.random_split_impl_base(kind, words, keys.ndim, **parameters),
        "random_fold_in": lambda words, data: prng.random_fold_in_impl_base(kind, words, data, keys.shape),
        "random_bits": lambda words: prng.random_bits_impl_base(kind, words, keys.ndim, **parameters),
    }
    return _as_defined(op, operands, definitions[op.node.name])
