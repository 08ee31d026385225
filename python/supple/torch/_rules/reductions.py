"""Reductions, scans and sorts."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

from supple._adapters.building import Dim, apply, refuse_if, widen
from supple._native import Size, Value, ops
from supple.torch._rules.registry import Op, at_least_vector, rule

Axes = Sequence[int] | int | None


def _axes(x: Value, axes: Axes) -> list[int]:
    """None, or none, means all."""
    return [axes] if isinstance(axes, int) else list(axes or range(x.rank))


def _reduce(name: str, op: Op, x: Value, axes: Axes = None, *_: Any) -> Value:
    x = at_least_vector(x).to(op.dtype)
    if op.dtype == "bool":
        name = {"add": "max", "mul": "min"}.get(name, name)
    return op.shaped(ops.reduce(name, x, _axes(x, axes)))


rule("sum.dim_IntList", "prims.sum")(partial(_reduce, "add"))
rule("prod.dim_int")(partial(_reduce, "mul"))
rule("prod.default")(lambda op, x, _dtype: _reduce("mul", op, x))
rule("amax", "max.default")(partial(_reduce, "max"))
rule("amin", "min.default")(partial(_reduce, "min"))


@rule("any")
def _any(op: Op, x: Value, axes: Axes = None, *_: Any) -> Value:
    truths = at_least_vector(x).to("bool")
    return op.shaped(truths if axes == [] else ops.reduce("max", truths, _axes(truths, axes)))


@rule("mean.dim")
def _mean(op: Op, x: Value, axes: Axes = None, *_: Any) -> Value:
    x = op.operand(at_least_vector(x))
    return op.shaped(ops.reduce_mean(x, _axes(x, axes)))


rule("mean.default")(lambda op, x, _dtype: _mean(op, x))


@rule("var_mean.correction")
def _variance_and_mean(
    op: Op, x: Value, axes: Axes, correction: float | None, _keeps_axes: bool
) -> list[Value]:
    x = at_least_vector(x)
    axes = _axes(x, axes)
    mean, _, variance = ops.moments(x, axes)
    if correction != 0:
        count = op.lift(prod(x.shape[axis] for axis in axes), variance.dtype)
        freedom = apply("max", count - (1 if correction is None else correction), count.like(0))
        variance = variance * count / freedom
    return [op.shaped(variance), op.shaped(mean)]


rule("var.correction")(lambda *arguments: _variance_and_mean(*arguments)[0])


def _position(name: str, op: Op, x: Value, axis: int | None, *_: Any) -> Value:
    refuse_if(x.dtype == "bool", "its type is bool")
    if axis is None or x.rank == 0:
        x, axis = ops.reshape(x, [prod(x.shape)]), 0
    return op.shaped(ops.arg_extreme(name, x, axis))


def _extreme(name: str, op: Op, x: Value, axis: int, *_: Any) -> list[Value]:
    return [_reduce(name, op, x, axis), _position(name, op, x, axis)]


for _name in ("min", "max"):
    rule(f"arg{_name}")(partial(_position, _name))
    rule(f"{_name}.dim")(partial(_extreme, _name))


def _scan(name: str, op: Op, x: Value, axis: int, *_: Any) -> Value:
    refuse_if(op.dtype == "bool", "its type is bool")
    # PyTorch's running totals of float32 are float64.
    x = op.operand(at_least_vector(x))
    return op.shaped(ops.cumulative(name, x.to("float64") if x.dtype == "float32" else x, axis))


rule("cumsum")(partial(_scan, "add"))
rule("cumprod")(partial(_scan, "mul"))
rule("_softmax")(lambda op, x, axis, _: op.shaped(ops.softmax(widen(at_least_vector(x)), [axis])))
rule("_log_softmax")(lambda op, x, axis, _: op.shaped(ops.log_softmax(widen(at_least_vector(x)), [axis])))


def _sorted(op: Op, x: Value, axis: int, descending: bool, count: Dim | None = None) -> list[Value]:
    x = at_least_vector(x)
    positions = ops.sorted_positions(x, axis, x.shape[axis] if count is None else count, descending)
    return [op.shaped(ops.gather_elements(x, positions, axis)), op.shaped(positions)]


rule("sort.default")(_sorted)
rule("sort.stable")(lambda op, x, _stable, axis, descending: _sorted(op, x, axis, descending))


@rule("topk")
def _top(op: Op, x: Value, count: int | Size, axis: int, largest: bool, _in_order: bool) -> list[Value]:
    return _sorted(op, x, axis, largest, count)
