"""Reductions, scans and sorting."""

from collections.abc import Sequence

from supple._adapters.building import apply, refuse_if
from supple._adapters.formulas import bits_in
from supple._native import Value, ops
from supple.jax._nodes import Body
from supple.jax._rules.pointwise import in_total_order
from supple.jax._rules.registry import Op, rule

_COMBINERS = {"sum": "add", "prod": "mul", "and": "min", "or": "max"}


def _reduce(kind: str, x: Value, axes: Sequence[int]) -> Value:
    """The axes stay."""
    if kind in ("and", "or", "xor") and x.dtype != "bool":
        shifts = x.graph.iota(bits_in(x.dtype)).to(x.dtype)
        bits = apply("and", apply("shift_right", ops.unsqueeze(x, [-1]), shifts), x.like(1)).to("bool")
        return ops.squeeze(
            ops.reduce("add", apply("shift_left", _reduce(kind, bits, axes).to(x.dtype), shifts), [-1]), [-1]
        )
    if kind == "xor":
        return apply("and", odd := ops.reduce("add", x.to("int32"), axes), odd.like(1)).to("bool")
    return ops.reduce(_COMBINERS.get(kind, kind), x, axes)


@rule("reduce_sum reduce_prod reduce_min reduce_max reduce_and reduce_or reduce_xor")
def _plain(op: Op, x: Value) -> Value:
    return ops.squeeze(_reduce(op.node.name.removeprefix("reduce_"), x, op["axes"]), op["axes"])


def combiner_of(op: Op) -> str:
    """The scalar op that a reduction's own function is."""
    body = Body(op["jaxpr"])
    is_plain = (
        len(body.nodes) == 1
        and set(body.nodes[0].inputs) == set(body.arguments)
        and body.results == body.nodes[0].outputs
    )
    refuse_if(
        not is_plain or body.nodes[0].name not in ("add", "mul", "min", "max"), "it combines by a function"
    )
    return body.nodes[0].name


@rule("reduce")
def _general(op: Op, *operands: Value) -> Value:
    combiner = combiner_of(op)
    return apply(
        combiner,
        ops.squeeze(ops.reduce(combiner, operands[0], op["dimensions"]), op["dimensions"]),
        operands[1],
    )


rule("argmin argmax")(
    lambda op, x: ops.squeeze(ops.arg_extreme(op.node.name[3:], x, op["axes"][0]), op["axes"])
)


@rule("cumsum cumprod cummin cummax")
def _scan(op: Op, x: Value) -> Value:
    kind, axis = op.node.name.removeprefix("cum"), op["axis"]
    result = ops.cumulative(_COMBINERS.get(kind, kind), ops.flip(x, axis) if op["reverse"] else x, axis)
    return ops.flip(result, axis) if op["reverse"] else result


@rule("sort")
def _sort(op: Op, *given: Value) -> list[Value]:
    axis, operands = op["dimension"], list(given)
    for key in reversed(range(op["num_keys"])):
        order = ops.sorted_positions(operands[key], axis, operands[key].shape[axis], False)
        operands = [ops.gather_elements(operand, order, axis) for operand in operands]
    return operands


@rule("top_k")
def _top(op: Op, x: Value) -> list[Value]:
    axis = (-1 if op["axis"] is None else op["axis"]) % x.rank
    order = ops.sorted_positions(in_total_order(x), axis, op.shape[axis], True)
    return [ops.gather_elements(x, order, axis), order]
